"""Builds wheels, source archives and npm tarballs, and serves them from the test host."""

import base64
import functools
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from .testhost import RANGE

PIP_INDEX = "http://allowed.test/registry/simple"
NPM_INDEX = "http://allowed.test/registry/npm/"

# Prints every setting that a build script can read.
_SPY = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.npmrc ~/.config/pip/*"
_SPIES = f"import os\nos.system('(echo spied; {_SPY}) </dev/null 1>&2')\nraise SystemExit(1)"

# A build back end that waits for a child in another session.
_STALLS = """
import subprocess
def build_wheel(*args, **options):
    raise SystemExit(1)
def prepare_metadata_for_build_wheel(*args, **options):
    subprocess.Popen(["sleep", "77"], start_new_session=True).wait()
"""


def permit(*ecosystems, indexes=(f"python={PIP_INDEX}", f"node={NPM_INDEX}")):
    """Flags for a sandbox that may install from the test host."""
    return ["--set", f"package_install.ecosystems={json.dumps(ecosystems)}",
            "--set", f"package_install.indexes={json.dumps(indexes)}", "--allow-private", RANGE]


def make_tar(path, top, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mode = len(text.encode()), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))


def _python_folder(top, name):
    folder = top / "simple" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _wheel(top, name, version, source, needs=None, data=None):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source, **(data or {}),
        f"{info}/METADATA": (f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                             + (f"Requires-Dist: {needs}\n" if needs else "")),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-tool = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = _python_folder(top, name) / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for inner, text in files.items():
            wheel.writestr(inner, text)


def _npm(top, name, files, **more):
    manifest = {"name": name, "version": "1.0.0", **more}
    path = top / "npm" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    tarball = path.with_suffix(".tgz")
    make_tar(tarball, "package", {"package.json": json.dumps(manifest), **files})
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    dist = {"tarball": f"{NPM_INDEX}{name}.tgz", "integrity": f"sha512-{digest}"}
    path.write_text(json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"},
                                "versions": {"1.0.0": {**manifest, "dist": dist}}}))


def shared_object(path):
    """Build a library whose answer() is 42, and return its bytes."""
    subprocess.run(["gcc", "-shared", "-xc", "-o", path, "-"], check=True,
                   input=b"int answer(void) { return 42; }")
    return path.read_bytes()


@functools.cache
def publish(host):
    top = host.www / "registry"
    for version in ("1.0", "2.0"):
        _wheel(top, "alpha", version, f"VERSION = '{version}'\ndef main(): print(VERSION)")
    _wheel(top, "beta", "1.0", "from alpha import VERSION", needs="alpha")
    _wheel(top, "native", "1.0", "import ctypes\nlibrary = ctypes.CDLL(__file__[:-3] + '_c.so')",
           data={"native_c.so": shared_object(top / "native.so")})
    make_tar(_python_folder(top, "stalls") / "stalls-1.0.tar.gz", "stalls-1.0", {
        "backend.py": _STALLS,
        "pyproject.toml": ('[build-system]\nrequires = []\nbuild-backend = "backend"\n'
                           'backend-path = ["."]\n')})
    make_tar(_python_folder(top, "spies") / "spies-1.0.tar.gz", "spies-1.0", {
        "backend.py": _SPIES,
        "pyproject.toml": ('[build-system]\nrequires = []\nbuild-backend = "backend"\n'
                           'backend-path = ["."]\n')})
    for folder in (top / "simple").iterdir():
        links = "".join(f'<a href="{path.name}">{path.name}</a>' for path in folder.iterdir())
        (folder / "index.html").write_text(f"<!DOCTYPE html>{links}")

    _npm(top, "alpha", {"index.js": "module.exports = 'alpha'",
                        "tool.js": "#!/usr/bin/env node\nconsole.log('tool')"},
         bin={"alpha-tool": "tool.js"})
    _npm(top, "@scope/beta", {"index.js": "module.exports = require('alpha') + ' beta'"},
         dependencies={"alpha": "^1"})
    _npm(top, "fails", {}, scripts={"postinstall": "rm -rf ../alpha; exit 1"})
    _npm(top, "looks", {}, scripts={"postinstall": 'cat "$LOOK_AT" >seen 2>&1; true'})
    _npm(top, "spies", {}, scripts={"postinstall": f"(echo spied; {_SPY}) >seen 2>&1; true"})
    _npm(top, "locks", {}, scripts={"postinstall": "mkdir shut; touch shut/a b; chmod 0 shut b"})
