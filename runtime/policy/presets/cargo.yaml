# The registries that your cargo uses, and its cache
network:
  registries:
    tool: cargo
    probe: |
      { env | grep '^CARGO_REGISTRIES_'; grep -sh '^ *index *=' ~/.cargo/config*; }
      cargo init --quiet --vcs none --name probe && echo 'itoa = "1"' >>Cargo.toml &&
        CARGO_NET_RETRY=0 cargo fetch --quiet
filesystem:
  cache: {path: "${CARGO_HOME:-~/.cargo}/registry", at: ~/.cargo/registry}
