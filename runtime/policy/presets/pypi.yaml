# The indexes that your pip and uv use, and their caches
network:
  registries:
    tool: pip
    probe: |
      set -- install --quiet --no-deps --only-binary :all: six
      PIP_REQUIRE_VIRTUALENV=0 python3 -m pip "$@" --target pip --retries 0 --disable-pip-version-check && ok=1
      UV_HTTP_RETRIES=0 uv pip "$@" --target uv && ok=1
      test "$ok"
filesystem:
  cache:
    - {path: "${PIP_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/pip}", at: ~/.cache/pip}
    - {path: "${UV_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/uv}", at: ~/.cache/uv}
# A hard link cannot lead from the cache to the workspace, and uv would warn of that each time.
env: [UV_LINK_MODE=copy]
