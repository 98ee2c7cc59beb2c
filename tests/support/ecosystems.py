"""A project with one dependency in each ecosystem, and the caller's settings for its mirror.

Each function gives a script that builds the project, and prints "works".
"""

import hashlib
import json
import subprocess
import zipfile

from . import registry, servers

MIRROR = "http://allowed.test/registry"


def is_package(request):
    return request.endswith((".tgz", ".whl", ".zip", "/download", "base-1.pom"))


def _serve(host, path, text):
    path = host.www / "registry" / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def npm(caller, host):
    registry.publish(host)
    caller.write(caller.home / ".npmrc", f"registry={registry.NPM_INDEX}\nupdate-notifier=false\n")
    caller.write("package.json", '{"dependencies": {"alpha": "1"}}')
    return "npm install --no-audit && node -e 'require(\"alpha\")' && echo works"


def pypi(caller, host):
    registry.publish(host)
    caller.write(caller.home / ".config/pip/pip.conf",
                 f"[global]\nindex-url = {registry.PIP_INDEX}\ntrusted-host = allowed.test\n")
    return "python3 -m pip install --target site beta && cd site && python3 -m beta && echo works"


def cargo(caller, host):
    """The crates come from another host than the index, which only a download shows."""
    crate = _serve(host, "crates/itoa/1.0.0/download", "")
    registry.make_tar(crate, "itoa-1.0.0", {
        "Cargo.toml": '[package]\nname = "itoa"\nversion = "1.0.0"\n',
        "src/lib.rs": 'pub const WORD: &str = "works";'})
    index = _serve(host, "index/config.json",
                   '{"dl": "http://a.wild.test/registry/crates"}').parent
    _serve(host, "index/it/oa/itoa", json.dumps({
        "name": "itoa", "vers": "1.0.0", "deps": [], "features": {},
        "cksum": hashlib.sha256(crate.read_bytes()).hexdigest()}))
    subprocess.run("git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit "
                   "-qm index; git update-server-info", shell=True, cwd=index, check=True)
    caller.write(caller.home / ".cargo/config.toml",
                 '[source.crates-io]\nreplace-with = "mirror"\n[net]\ngit-fetch-with-cli = true\n'
                 f'[source.mirror]\nregistry = "{MIRROR}/index/.git"\n')
    caller.write(caller.home / ".config/sbx/policy.yaml",
                 "network: {allow_private: %s}" % servers.ADDRESS)
    caller.write("Cargo.toml",
                 '[package]\nname = "a"\nversion = "1.0.0"\n[dependencies]\nitoa = "1"')
    caller.write("src/main.rs", 'fn main() { println!("{}", itoa::WORD) }')
    return "cargo run --quiet"


def go(caller, host):
    module = "example.com/word"
    _serve(host, f"go/{module}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
    manifest = _serve(host, f"go/{module}/@v/v1.0.0.mod", f"module {module}\n")
    with zipfile.ZipFile(manifest.with_suffix(".zip"), "w") as archive:
        archive.writestr(f"{module}@v1.0.0/word.go", 'package word\nconst Word = "works"')
    caller.write(caller.home / ".config/go/env",
                 f"GOPROXY={MIRROR}/go\nGOSUMDB=off\nGOFLAGS=-mod=mod\n")
    caller.write("go.mod", f"module a\ngo 1.19\nrequire {module} v1.0.0\n")
    caller.write("a.go", f'package main\nimport "{module}"\nfunc main() {{ println(word.Word) }}')
    return "go run . 2>&1"


def maven(caller, host):
    names = "<groupId>example</groupId><artifactId>base</artifactId><version>1</version>"
    start = "<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>"
    _serve(host, "maven/example/base/1/base-1.pom", f"{start}{names}</project>")
    caller.write(caller.home / ".m2/settings.xml",
                 f"<settings><mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>{MIRROR}/maven"
                 "</url></mirror></mirrors></settings>")
    caller.write("pom.xml", f"{start}<parent>{names}</parent><artifactId>a</artifactId></project>")
    return "mvn --batch-mode --quiet validate && echo works"


PROJECTS = {project.__name__: project for project in (npm, pypi, cargo, go, maven)}
