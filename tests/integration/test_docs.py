"""Every example in README.md, docs/ and man/ is taken from its page and run.

Public names lead to the test host. The caller's own settings say what that needs: its address is
private, and its registries speak plain HTTP.
"""

import ast
import json
import re
import subprocess
from pathlib import Path

import pytest

from support import images, manuals, persistent, python, registry
from support.manuals import example
from support.persistent import Box
from support.testhost import ADDRESS, RANGE

INDEX_NAMES = ("pypi.org", "files.pythonhosted.org")
FETCH = "for name in pypi.org files.pythonhosted.org denied.test; do curl -s $name/small; done; :"
FETCHED = [f"{name} 80 /small" for name in INDEX_NAMES]

one_caller = pytest.mark.callers("user")


def asked_for():
    """The text of each example that a test of this folder takes from its page."""
    takers = {"example": manuals.example, "first_block": manuals.first_block}
    for path in Path(__file__).parent.glob("test_*.py"):
        source = path.read_text()
        if "manuals" not in source:
            continue
        tests = [node for node in ast.parse(source).body
                 if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")]
        for call in (node for test in tests for node in ast.walk(test)
                     if isinstance(node, ast.Call)):
            taker = takers.get(ast.unparse(call.func).rpartition(".")[2])
            if taker and all(isinstance(arg, ast.Constant) for arg in call.args):
                yield taker(*(arg.value for arg in call.args))


def places(blocks):
    return [f"{block.page}:{block.line}" for block in blocks]


def test_every_example_is_run():
    run = set(asked_for())
    assert places(block for page in manuals.pages() for block in manuals.blocks(page)
                  if block.is_example and block.text not in run) == []


def test_no_example_lacks_its_language():
    command = re.compile(r"^(\$ |\./dev |(\w+=\$\()?sbx-\w+ |from sbx_run |#include )", re.M)
    assert places(block for page in manuals.pages() for block in manuals.blocks(page)
                  if not block.is_example and command.search(block.text)) == []


@pytest.fixture(scope="module")
def public_names(running_host):
    for name in INDEX_NAMES:
        running_host.add_name(name, ADDRESS)


@pytest.fixture
def online(caller, public_names, host):
    caller.write(caller.home / ".config/sbx/policy.yaml", f"network: {{allow_private: {RANGE}}}\n")
    caller.env.update(PIP_INDEX_URL=registry.PIP_INDEX, npm_config_registry=registry.NPM_INDEX)


@pytest.fixture(scope="module")
def packages(running_host):
    """Stand-ins for requests and lodash."""
    top = running_host.www / "registry"
    registry._wheel(top, "requests", "2.0", "VERSION = '2.0'")
    wheel = "requests-2.0-py3-none-any.whl"
    (top / "simple/requests/index.html").write_text(f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')
    registry._npm(top, "lodash", {"index.js": "exports.VERSION = '4.0.0'"}, version="4.0.0")
    listing = top / "npm/lodash"
    listing.write_text(listing.read_text().replace('"1.0.0"', '"4.0.0"'))


@pytest.fixture
def sh(caller):
    """sh(SCRIPT) gives the output of a script, each line of which must succeed.

    Sandboxes that it leaves are killed when the test ends.
    """
    def kill_all():
        for box in persistent.listed(caller):
            caller.run("sbx-ctl", "kill", box["id"]).ok()

    caller.cleanup.callback(kill_all)
    return lambda script, **options: caller.run("sh", "-ec", script, **options).ok()


def test_policy_file(caller, host, online):
    policy = caller.write("policy.yaml", example("docs/policy.md", "default_profile"))
    project = caller.write(caller.home / "project/.env", "secret").parent
    flags = ("--policy", policy, "--allow-private", RANGE)
    script = f"cat .env; echo CI=$CI; {FETCH}"
    assert caller.inside(script, *flags, cwd=project).ok() == "CI=true\nhello\nhello"
    assert caller.inside(script, "--policy", policy, "--profile", "base", cwd=project).ok() == "CI="
    assert host.requests() == FETCHED
    keys = Box(caller, *flags).inspect()["policy"]
    assert (keys["limits.pids"], keys["limits.timeout"]) == ("512", "5m")


def test_network(caller, host, online, sh):
    line = example("docs/network.md", "--allow")
    assert sh(line) == ""
    assert sh(line.replace("-- true", f"-- sh -c '{FETCH}'")) == "hello\nhello"
    assert host.requests() == FETCHED


def test_persistent_sandboxes(caller, sh):
    assert sh(example("docs/sandboxes.md", "sbx-ctl create")) == "hello"
    assert persistent.listed(caller) == [] and list(caller.workspace.iterdir()) == []


@one_caller
def test_permissions(caller, online, packages):
    policy = caller.write("policy.yaml", example("docs/permissions.md", "principal"))
    box = Box(caller, "--policy", policy, "--allow-private", RANGE)
    box.do("install", "requests", timeout=60).ok()
    assert box.do("code", "import requests; requests.VERSION").ok() == "'2.0'"
    assert box.sh("true").status == 126
    assert box.ctl("install", "--ecosystem", "node", box.id, "lodash").status == 126
    log = [json.loads(line) for line in (caller.home / "sbx-audit.jsonl").read_text().splitlines()]
    assert {"start", "install", "code", "denial"} <= {line["event"] for line in log}
    assert {line["principal"] for line in log} == {"ada"}


def test_known_languages(caller):
    policy = caller.write("policy.yaml", example("docs/permissions.md", "known_languages"))
    assert caller.sbx("--language", "perl", "sed", "").status == 0
    box = Box(caller, "--policy", policy, "--language", "perl")
    assert box.do("exec", "sed", "").status == 126
    assert box.ctl("code", "--language", "perl", box.id, "print 6 * 7").ok() == "42"


@one_caller
def test_running_code(caller, sh):
    script = example("docs/permissions.md", "sbx-ctl code")
    caller.write("a.js", "const a = 20;\na + 1\n")
    value, result = sh(script).split("\n", 1)
    assert [value] == re.findall(r"# (.*)", script) and json.loads(result)["value"] == "21"


@one_caller
def test_installing_packages(caller, online, packages, sh):
    sh(example("docs/permissions.md", "sbx-ctl install"), timeout=120)
    [box] = persistent.listed(caller)
    assert caller.run("sbx-ctl", "exec", box["id"], "sh", "-ec", """
        python3 -c 'import requests; print(requests.VERSION)'
        node -p 'require("lodash").VERSION'""").ok() == "2.0\n4.0.0"


def test_suggest(caller):
    session = example("docs/permissions.md", "sbx-ctl suggest")
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    assert "".join(f"$ {command}\n{shown}" for command, shown in steps) == session
    for command, shown in steps:
        run = caller.outside(command)
        assert run.out + run.err == shown
    assert caller.sbx("--policy", caller.write("policy.yaml", shown), "uname").ok() == "Linux"


def test_reviewing_changes(caller, sh):
    first, rest = example("docs/workspaces.md", "sbx-ctl apply").split("\n", 1)
    caller.write("Makefile", "format:\n\t@echo tidy | tee src/a.c >notes\n")
    source = caller.write("src/a.c", "untidy\n")
    run = caller.outside(first)
    assert (run.status, source.read_text()) == (0, "untidy\n")
    [kept] = persistent.listed(caller)
    printed = re.search(r"\b[0-9a-f]{8,}\b", run.err)[0]
    assert kept["id"].startswith(printed)
    shown = sh(re.sub(r"\bID\b", printed, rest))
    assert "\n-untidy\n+tidy\n" in shown and "+++ b/notes\n" in shown
    assert source.read_text() == "tidy\n" and not (caller.workspace / "notes").exists()
    assert persistent.listed(caller) == []


@one_caller
def test_images(caller, host, sh):
    hub = f"{ADDRESS}:5002"
    images.start_registry(host, hub)
    caller.write(caller.home / ".config/containers/registries.conf",
                 f'[[registry]]\nprefix = "docker.io"\nlocation = "{hub}"\ninsecure = true\n')
    release = images.tar(images.entry("etc/os-release", "ID=stand-in\n"))
    layout = images.layout(caller, caller.home / "oci", [images.base(), release], "gzip")
    caller.write("root.tar.gz", images.compress(images.base(), "gzip"))
    caller.run("skopeo", "copy", "-q", "--dest-tls-verify=false", f"oci:{layout}:latest",
               f"docker://{hub}/library/debian:12").ok()

    lines = sh(example("docs/images.md", "image pull")).splitlines()
    listing = lines[lines.index("ID=stand-in") + 2:]
    assert sorted(line.split()[0] for line in listing) == ["debian:12", "tools:latest"]
    assert images.listed(caller) == ["debian:12"]


def test_streaming_from_python(caller):
    caller.write("Makefile", "test:\n\t@echo passed\n")
    run = caller.run(python.PYTHON, "-Bc", example("docs/python.md", "commands.stream"),
                     env=python.environment(caller))
    assert run.ok().split() == ["stdout", "passed", "0"] and persistent.listed(caller) == []


def test_the_manual_of_sbx_run(caller, host, online, sh):
    caller.write("Makefile", f"test:\n\t@{FETCH.replace('$', '$$')}\n")
    caller.write(".env", "secret")
    caller.write("analyse.py", "import os\n"
                 "print(os.access('.env', os.R_OK), os.access('.', os.W_OK))\n")
    assert sh(example("man/sbx-run.1.scd", "sbx-run")) == "hello\nhello\nFalse False"
    assert host.requests() == FETCHED


@one_caller
def test_the_manual_of_sbx_ctl(caller, sh):
    caller.write("site/index.html", "welcome\n")
    shown = sh(example("man/sbx-ctl.1.scd", "sbx-ctl create"), stderr=subprocess.STDOUT)
    assert "welcome\n" in shown and '"GET / HTTP/1.1" 200' in shown
    assert persistent.listed(caller) == []


def test_the_manual_of_sbx_docker(caller, sh):
    assert re.fullmatch("hello\n[0-9a-f]{64}", sh(example("man/sbx-docker.1.scd", "sbx-docker")))
    assert persistent.listed(caller) == []


@one_caller
def test_the_manual_of_libsbx(caller, sh):
    include, command = example("man/libsbx.3.scd", "pkg-config").split("\n\n")
    caller.write("program.c", f"{include}\n#include <stdio.h>\n"
                 'int main(void) { return printf("%s", sbx_version()) < 0; }\n')
    caller.env.update(PKG_CONFIG_PATH=f"{caller.prefix}/lib/pkgconfig",
                      LD_LIBRARY_PATH=f"{caller.prefix}/lib")
    sh(command)
    assert sh("./a.out") == caller.sbx("--version").ok().split()[-1]
