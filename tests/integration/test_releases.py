"""The two promises, checked against the release that `./dev` builds from git's history.

1. What users stored with a release opens whole in every later one.
2. A program that follows the release's user docs keeps working.

In each test the release goes first, and never sees a store that today's programs have touched.
"""

import copy
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from support import images, library, processes, python, registry
from support.changes import COW, change, ctl, diff, snapshot
from support.images import entry, folder, symlink, tar
from support.persistent import is_alive, listed, refused
from support.testhost import RANGE
from support.timing import wait_until

RELEASE = Path(os.environ.get("SBX_RELEASE", "/nonexistent"))
pytestmark = pytest.mark.skipif(
    not (RELEASE / "built").exists(),
    reason="the release is not built: that takes ./dev, and a checkout with git's history")
every_caller = pytest.mark.callers("root", "user", "ranged")
one_caller = pytest.mark.callers("user")

TREE = r"""
mkdir -p gone/deep swapped to-file early .git/hooks; seq 20 >text; printf '\0\1' >binary
ln -s text link; touch .git/HEAD .git/config
for f in gone/deep/f swapped/old to-file/f to-directory to-link mode same removed early/a early/b
do echo $f >$f; done
"""
EDITS = r"""
sed -i s/7/seven/ text; printf '\0\2' >binary; ln -sfn binary link; chmod 755 mode; touch same
rm -r gone removed swapped to-file to-directory; ln -sf text to-link; printf x >to-file; : >empty
mkdir -m 750 swapped to-directory hollow; echo new | tee swapped/new to-directory/f >early/a
ln empty hard; mkfifo fifo; rm early/b; echo new >early/c; echo true >.git/hooks/pre-commit
for f in 'a b' $'new\nline' $'\xff' '"q\' -n é %41 $'\e[2J'; do echo "$f" >./"$f"; done
"""
HOOK = ".git/hooks/pre-commit"
LOOK = r"find . -mindepth 1 -printf '%p %M %l\n' -type f -exec cksum {} \; | LC_ALL=C sort"


@pytest.fixture(scope="module")
def release(top):
    """A copy of the release's installed tree that every user can read."""
    prefix = shutil.copytree(RELEASE / "prefix", top / "release", symlinks=True)
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    yield prefix
    shutil.rmtree(prefix)


@pytest.fixture
def released(caller, release):
    """The same caller, before the upgrade."""
    earlier = copy.copy(caller)
    earlier.prefix = release
    earlier.env = {**caller.env, "PATH": f"{release}/bin:{caller.env['PATH']}"}
    assert earlier.outside("command -v sbx-ctl").ok() == f"{release}/bin/sbx-ctl"
    return earlier


def keep(released, script, *flags):
    """Leave the changes of a persistent sandbox in the store, and return their id."""
    id = ctl(released, "create", *COW, *flags).ok()
    run = ctl(released, "exec", id, "sh", "-ec", script)
    ctl(released, "kill", id).ok()
    run.ok()
    return id


def in_fork(caller, parent, script):
    """Run a script in a fork that is then discarded, and return its output."""
    child = ctl(caller, "fork", parent).ok()
    run = ctl(caller, "exec", child, "sh", "-ec", script)
    ctl(caller, "discard", child).ok()
    return run.ok()


def ask(caller, *args):
    return json.loads(ctl(caller, *args, "--json").ok())


def assert_holds(new, old, where="the answer"):
    """Insist that the new JSON says all that the old does. A later release may add fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where} has lost {key}"
            assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert new == old, where


@every_caller
def test_kept_changes_of_every_kind(caller, released):
    caller.workspace = released.workspace = caller.mkdir(caller.home / "odd %41 é\udcff")
    expected = caller.mkdir(caller.home / "expected")
    caller.outside(TREE).ok()
    caller.outside(f"set -e\n{TREE}{EDITS}", cwd=expected).ok()
    id = keep(released, "exec bash -ec \"$EDITS\"", "-e", f"EDITS={EDITS}", "--name", "work",
              "--principal", "Ada é")
    ctl(released, "apply", id, "early/a", "early/b").ok()
    old = [ask(released, "ls"), ask(released, "diff", id)]
    patch = ctl(released, "diff", "--patch", id).ok()

    [kept], found = new = [ask(caller, "ls"), ask(caller, "diff", "work")]
    assert_holds(new, old)
    assert (kept["id"], kept["name"], kept["principal"]) == (id, "work", "Ada é")
    changes = found["changes"]
    assert {each["change"] for each in changes} == {"added", "deleted", "modified", "replaced"}
    assert [each["path"] for each in changes if each["protected"]] == [HOOK]
    assert [each["path"] for each in changes if "early" in each["path"]] == ["early/c"]
    assert ctl(caller, "diff", "--patch", id).ok() == patch
    assert in_fork(caller, "work", LOOK) == caller.outside(LOOK, cwd=expected).ok()

    ctl(caller, "apply", "work").ok()
    assert diff(caller, id) == {HOOK: "added"} and not (caller.workspace / HOOK).exists()
    ctl(caller, "apply", id, HOOK).ok()
    assert snapshot(caller.workspace) == snapshot(expected) and listed(caller) == []


@every_caller
def test_a_conflict_with_kept_changes_is_still_found(caller, released):
    caller.outside("echo old | tee ours both").ok()
    id = change(released, "echo sandbox | tee ours both")
    caller.write("both", "host\n")
    refused(ctl(caller, "apply", id), "both")
    ctl(caller, "apply", id, "ours").ok()
    ctl(caller, "discard", id).ok()
    assert caller.outside("cat ours both").ok() == "sandbox\nhost" and listed(caller) == []


@every_caller
def test_the_policy_and_packages_of_kept_changes(caller, released, host):
    registry.publish(host)
    for path in ("in/file", "in/secret", "out/file", "plain/file"):
        caller.write(caller.home / path, f"{path}\n")
    policy = caller.write(caller.home / "policy.yaml", f"""
        workspace: {{mode: cow, at: /work}}
        filesystem:
          read: [{{path: in, at: /data}}, plain]
          write: {{path: out, at: /out}}
          hide: in/secret
        network: {{allow: [allowed.test], allow_private: [{RANGE}]}}
        package_install: {{ecosystems: [python], indexes: ["{registry.PIP_INDEX}"]}}
        programs: {{deny: [uname]}}
        limits: {{pids: 99, timeout: 5m}}
        hostname: kept""")
    id = ctl(released, "create", "--policy", policy).ok()
    caller.cleanup.callback(ctl, caller, "kill", id)
    ctl(released, "install", id, "alpha", timeout=60).ok()
    ctl(released, "exec", id, "sh", "-c", "echo kept >file").ok()
    keys = ask(released, "inspect", id)["policy"]
    del keys["package_install.indexes"]  # may hold a password, so it is not stored
    ctl(released, "kill", id).ok()
    policy.unlink()

    child = ctl(caller, "fork", id).ok()
    caller.cleanup.callback(ctl, caller, "kill", child)
    assert_holds(ask(caller, "inspect", child)["policy"], keys)

    def sh(script):
        return ctl(caller, "exec", child, "sh", "-ec", script)

    assert sh("pwd; hostname; cat file /data/file ~/plain/file; alpha-tool; echo new >/out/file;"
              "curl -fsS allowed.test/small").ok().split() == [
        "/work", "kept", "kept", "in/file", "plain/file", "2.0", "hello"]
    assert (caller.home / "out/file").read_text() == "new\n"
    assert caller.works_outside("uname && curl -fs denied.test/small")
    for denied in ("touch /data/file", "cat /data/secret", "uname", "curl -fs denied.test/small"):
        assert sh(denied).status not in (0, 125), denied


@every_caller
def test_an_image_and_the_changes_made_on_it(caller, released):
    upper = tar(entry("bin/.wh.wc"), entry("note", "upper\n"), symlink("link", "note"),
                folder("home"), entry("home/.wh..wh..opq"),
                entry("home/owned", mode=0o640, uid=1500, gid=1600))
    image = images.install(released, "team/old:1", upper, Env=["A=1"], WorkingDir="/etc")
    id = keep(released, f"rm /bin/tr; echo sandbox >>/note; echo kept >{caller.workspace}/file",
              "--image", image)
    old = ask(released, "image", "ls")

    assert_holds(ask(caller, "image", "ls"), old)
    assert images.listed(caller) == [image]
    look = ("echo $A; cat /link; stat -c '%u:%g %a' /home/owned;"
            "test ! -e /bin/wc; test ! -e /home/app")
    owned = "1500:1600 640" if images.has_many_ids(caller) else "0:0 640"
    run = caller.sbx("--image", image, "--workspace-mode", "none", "sh", "-ec",
                     f"pwd; {look}; test -e /bin/tr")
    assert run.ok() == f"/etc\n1\nupper\n{owned}"

    # The layers must outlast their image, for the sake of the kept changes.
    ctl(caller, "image", "rm", image).ok()
    assert images.listed(caller) == [] and diff(caller, id) == {"file": "added"}
    seen = in_fork(caller, id, f"{look}; test ! -e /bin/tr; cat {caller.workspace}/file")
    assert seen == f"1\nupper\nsandbox\n{owned}\nkept"
    ctl(caller, "apply", id).ok()
    assert (caller.workspace / "file").read_text() == "kept\n" and listed(caller) == []


@pytest.mark.parametrize("stopped", [False, True])
def test_a_sandbox_that_still_runs_can_be_listed_and_killed(caller, released, stopped):
    id = ctl(released, "create", *COW, "--name", "work").ok()
    ctl(released, "exec", id, "sh", "-c", "echo kept >file").ok()
    [running] = listed(caller)
    assert (running["id"], running["name"], running["state"]) == (id, "work", "running")
    pids = [running["pid"], *processes.descendants(running["pid"])]
    if stopped:
        os.kill(running["pid"], signal.SIGSTOP)
    ctl(caller, "kill", "work").ok()
    wait_until(lambda: not any(map(is_alive, pids)), "the sandbox's end")
    ctl(caller, "apply", "work").ok()
    assert (caller.workspace / "file").read_text() == "kept\n" and listed(caller) == []


EVERY_KEY = """
x-shared: &limits {pids: 512, disk: 64MiB, timeout: 1.5m, output: 1m, idle: 2h, lifetime: none}
default_profile: host
profiles:
  base:
    workspace: {path: ~/proj, mode: ro, at: /work}
    filesystem: {read: [{path: in, at: /data}], write: out, hide: in/secret, protect: [out/file]}
    limits: {<<: *limits}
    env: {A: "1"}
    syscalls: {allow: [ptrace], deny: [mknodat]}
    identity: {principal: ada}
    audit: audit.jsonl
    hostname: old
  host:
    extends: base
    filesystem: {hide: [~/in/more]}
    network:
      egress: allowlist
      allow: [allowed.test, "*.allowed.test:8000-8080", "198.51.100.0/24:*"]
      allow_private: 198.51.100.0/24
      host_ports: [5432]
      publish: ["0:8000", 8001]
      proxy: http://proxy.test:3128
    env: [B=2, TERM]
    programs: {allow: [cat, /usr/bin/env, "python3*"], deny: uname}
    languages: [python, perl]
    known_languages: {programs: {stream: sed}, commands: {perl: perl -e}}
    package_install:
      ecosystems: [python, node]
      timeout: 90
      indexes: ["python=http://allowed.test/simple", files.test]
  limited:
    limits: {memory: 1.5g, cpus: 0.5, cgroup_parent: /sys/fs/cgroup/absent}
    strict: false
  image: {image: tiny, image_user: root, read_only_root: true}
  user: {identity: {user: nobody}, workspace: {mode: scratch}}
"""


def meaning(plan):
    """What a policy decides, of all that `explain` says. Order and sbx's own mounts may change."""
    return {**plan, **{key: dict.fromkeys(plan[key]) for key in ("variables", "enforced")},
            "files": {each["path"]: each for each in plan["files"]
                      if re.match(r"/work|/data|.*/out\b", each["path"])}}


def test_a_policy_with_every_key_means_the_same(caller, released):
    for path in ("in/secret", "out/file"):
        caller.write(caller.home / path)
    policy = caller.write(caller.home / "policy.yaml", EVERY_KEY)
    images.install(released)
    profiles = [name for name in yaml.safe_load(EVERY_KEY)["profiles"]
                if name != "user" or caller.is_root]
    before, after = ({name: meaning(ask(each, "explain", "--policy", policy, "--profile", name))
                      for name in profiles} for each in (released, caller))
    assert_holds(after, before)
    assert {"/work", "/data", "/data/secret"} <= after["host"]["files"].keys()
    used = {"identity.user"}.union(*(plan["policy"] for plan in before.values()))
    table = (RELEASE / "source/docs/policy.md").read_text().split("## Keys")[1].split("##")[0]
    assert used == set(re.findall(r"^\| `([\w.]+)`", table, re.MULTILINE))


@one_caller
def test_every_symbol_is_still_exported(caller, release):
    old, new = (set(caller.run("nm", "-Dj", "--defined-only", prefix / "lib/libsbx.so.0")
                    .ok().split()) for prefix in (release, caller.prefix))
    # @@ marks the default version, which matters only to programs that are linked anew.
    old, new = ({name.replace("@@", "@") for name in names} for names in (old, new))
    assert "sbx_sandbox_create@SBX_0" in old and old - new == set()


def test_the_examples_run_on_todays_library(caller, release):
    examples = {
        "run_once": (["cat file; touch new 2>/dev/null"], 1, "text\n"),
        "files": ([], 0, "apple\npear\n"),
        "poll_loop": (["seq 2"], 0, "script 1: status 0\n1\n2\n"),
    }
    assert examples.keys() == {path.stem for path in RELEASE.glob("source/examples/*.c")}
    caller.write("file", "text\n")
    upgraded = {"LD_LIBRARY_PATH": f"{caller.prefix}/lib"}
    for name, (args, status, out) in examples.items():
        program = library.compile_program(RELEASE / f"source/examples/{name}.c",
                                          caller.home / name, release)
        assert f"{caller.prefix}/lib/libsbx.so.0" in caller.run("ldd", program, env=upgraded).ok()
        run = caller.run(program, *args, env=upgraded)
        assert (run.status, run.out) == (status, out), run


USE_FROM_PYTHON = """
import sys, sbx_run
from sbx_run import Sandbox
assert sbx_run.__file__.startswith(sys.argv[1]) and sys.argv[2] in open("/proc/self/maps").read()
cow = {"workspace.mode": "cow"}
with Sandbox.create_sync(workspace=".", policy=cow, metadata={"k": "v"}) as sb:
    sb.files.write_sync("d/greeting", "hello")
    assert sb.commands.run_sync("cat d/greeting; exit 3").stdout == "hello"
    sb.run_code_sync("x = 6")
    assert Sandbox.connect_sync(sb.sandbox_id).run_code_sync("x * 7").text == "42"
    assert sb.commands.run_sync("sleep 600", timeout=0.05).ended == "timeout"
    assert [each.sandbox_id for each in Sandbox.list_sync({"k": "v"})] == [sb.sandbox_id]
    child = sb.fork_sync()
    assert child.files.read_sync("d/greeting") == "hello"
    child.discard_sync()
    assert "d/greeting" in sb.apply_sync()["applied"]
for call, error in ((lambda: Sandbox.connect_sync("absent"), sbx_run.SandboxNotFoundError),
                    (lambda: Sandbox.create_sync(policy={"absent": 1}), sbx_run.InvalidError)):
    try:
        call()
    except error:
        print("refused")
"""


def test_the_python_package_runs_on_todays_library(caller, release):
    # Away from its prefix, the package takes the library from the loader's path.
    package = shutil.copytree(release / "lib/python3/dist-packages/sbx_run",
                              caller.home / "old/sbx_run")
    run = caller.run(python.PYTHON, "-Bc", USE_FROM_PYTHON, package, caller.prefix / "lib/libsbx",
                     env={"PYTHONPATH": package.parent, "LD_LIBRARY_PATH": caller.prefix / "lib"})
    assert run.ok() == "refused\nrefused"
    assert (caller.workspace / "d/greeting").read_text() == "hello"
