"""What a command sees by default: mounts, devices, the home, toolchains, the environment."""

import subprocess

import pytest

from support import linux, machine

TOOL = "#!/bin/sh\necho ok\n"


def mounts(caller):
    """{mount point: (options, type)} in a default sandbox."""
    lines = caller.sbx("cat", "/proc/self/mountinfo").ok().splitlines()
    rows = [(line.split(), line.partition(" - ")[2].split()) for line in lines]
    return {row[4]: (row[5].split(","), tail[0]) for row, tail in rows}


def test_dev_is_exactly_this(caller):
    assert caller.inside("cd /dev && find . -mindepth 1 -printf '%P\n' | sort").ok().split() == [
        "fd", "full", "mqueue", "null", "ptmx", "pts", "pts/ptmx", "random", "shm", "stderr",
        "stdin",
        "stdout", "tty", "urandom", "zero"]


def test_the_kernels_folders_hold_exactly_these_mounts(caller):
    found = {point for point in mounts(caller) if point.startswith(("/proc", "/sys", "/dev"))}
    assert sorted(found) == [
        "/dev/full", "/dev/mqueue", "/dev/null", "/dev/pts", "/dev/random", "/dev/shm", "/dev/tty",
        "/dev/urandom", "/dev/zero", "/proc", "/proc/sys", "/sys/class/net",
        "/sys/devices/system/cpu", "/sys/devices/virtual/net"]


def test_only_private_space_and_the_workspace_are_writable(caller):
    private = ("tmpfs", "devtmpfs", "devpts", "mqueue", "proc")
    table = mounts(caller)
    assert [point for point, (options, kind) in table.items()
            if "rw" in options and kind not in private] == [str(caller.workspace)]
    assert "nosuid" in table[str(caller.workspace)][0] and "nodev" in table["/tmp"][0]


@pytest.mark.parametrize("folder", ["/", "/usr", "/etc", "/dev", "/sys"])
def test_nothing_can_be_made_in(caller, folder):
    assert caller.inside(f"mkdir /tmp/made && ! mkdir {folder}/made-by-a-test").status == 0


def test_no_kernel_setting_is_writable(caller):
    script = """python3 - /proc/self/comm $(find /proc/sys* /sys /proc/irq -type f) <<'END'
import contextlib, os, sys
for path in sys.argv[1:]:
    with contextlib.suppress(OSError):
        os.close(os.open(path, os.O_WRONLY))
        print(path)
END"""
    assert caller.inside(script).ok() == "/proc/self/comm"


def test_the_hosts_devices_cannot_be_changed(caller):
    assert caller.works_outside("test -w /dev/null")
    assert "Read-only" in caller.inside("touch -c -h /dev/full").err


def test_the_hosts_other_folders_are_absent(caller, top):
    for path in ("/var/log", "/sys/fs/cgroup", "/sys/class/block", top / "host"):
        assert caller.works_outside(f"test -e {path}")
        assert not caller.works_inside(f"test -e {path}")


@pytest.mark.parametrize("place", ["/proc/x", "/proc/sys", "/sys/x", "/dev/x", "/dev", "/"])
def test_nothing_is_mounted_among_the_kernels_folders(caller, place):
    def grant(at):
        return ("--set", f"filesystem.read=[{{path: {caller.workspace}, at: {at}}}]")

    caller.sbx(*grant(place), "true").refused(place)
    caller.sbx(*grant("/process"), "true").ok()


@pytest.mark.parametrize("path", ["/proc", "/sys/fs/cgroup", "/dev"])
def test_the_kernels_folders_cannot_be_granted_for_writing(caller, path):
    caller.sbx("--write", path, "true").refused(path)
    caller.sbx("--set", f"filesystem.write=[{{path: {path}, at: /x}}]", "true").refused(path)


def test_every_namespace_is_new(caller):
    script = "cd /proc/self/ns && readlink user mnt pid net ipc uts cgroup"
    inside, outside = caller.inside(script).ok().split(), caller.outside(script).ok().split()
    assert len(inside) == 7 and not set(inside) & set(outside)


@pytest.mark.skipif(not machine.STARTED_BY_ROOT, reason="only root may change these options")
@pytest.mark.parametrize("option", ["noatime", "strictatime", "nodiratime"])
def test_the_hosts_proc_may_keep_access_times_in_any_way(caller, option):
    def remount():
        linux.unshare(linux.CLONE_NEWNS)
        subprocess.run(["mount", "-o", f"remount,bind,{option}", "/proc"], check=True)

    assert caller.sbx("cat", "/proc/1/comm", preexec=remount).ok() == "sbx-init"


def test_the_home_holds_nothing_of_the_callers(caller):
    caller.write(caller.home / ".bashrc")
    assert caller.inside("cd && find . -type f ! -name .gitconfig").ok() == ""


@pytest.mark.parametrize("folder", [
    ".nvm/versions/node/v20/bin", ".local/bin", ".cargo/bin", ".pyenv/shims", "bin", "odd/place"])
def test_a_tool_on_the_path_runs_and_the_hosts_copy_stays(caller, folder):
    tool = caller.write(caller.home / folder / "mytool", TOOL, 0o700)
    caller.env["PATH"] = f"{tool.parent}:{caller.env['PATH']}"
    assert caller.sbx("mytool").ok() == "ok"
    caller.inside(f"echo >>{tool}; touch {tool}2")
    assert tool.read_text() == TOOL and list(tool.parent.iterdir()) == [tool]


@pytest.mark.parametrize("folder, tree", [
    (".nvm/versions/node/v20/bin", ".nvm/versions/node/v20/lib/node_modules/npm"),
    (".pyenv/shims", ".pyenv/versions/3.12.0/bin"),
    (".cargo/bin", ".rustup/toolchains/stable/bin"),
    (".local/bin", ".local/share/uv/python/cpython-3.12/bin"),
])
def test_a_tool_finds_its_install_tree(caller, folder, tree):
    real = caller.write(caller.home / tree / "real", TOOL, 0o755)
    tool = caller.write(caller.home / folder / "mytool", f"#!/bin/sh\nexec {real}\n", 0o755)
    caller.env["PATH"] = f"{tool.parent}:{caller.env['PATH']}"
    assert caller.sbx("mytool").ok() == "ok"


def test_a_tool_outside_the_home_and_on_the_path_runs(caller):
    tool = caller.write(f"{caller.env['XDG_RUNTIME_DIR']}/../elsewhere/bin/mytool", TOOL, 0o755)
    caller.cleanup.callback(machine.remove_tree, tool.resolve().parents[1])
    caller.env["PATH"] += f":{tool.resolve().parent}"
    assert caller.sbx("mytool").ok() == "ok"


@pytest.mark.parametrize("entry, secret", [
    (".cargo/bin", ".cargo/credentials.toml"),
    (".local/bin", ".local/share/keyrings/login"),
    ("bin", ".ssh/key"),
    (".", ".ssh/key"),
    ("..", ".ssh/key"),
    ("bin/..", ".ssh/key"),
])
def test_a_path_entry_does_not_bring_credentials_in(caller, entry, secret):
    caller.mkdir(caller.home / entry.removesuffix("/.."))
    caller.env["PATH"] += f":{caller.home}/{entry}"
    script = f"cat {caller.write(caller.home / secret)}"
    assert not caller.works_inside(script)
    assert caller.works_outside(script)


def test_odd_path_entries_do_not_stop_the_start(caller):
    file = caller.write(caller.home / "file")
    caller.env["PATH"] = f"/missing::.:{file}:/proc:/:/tmp:{caller.env['PATH']}:/usr/bin/"
    assert caller.inside("touch /tmp/a new && echo ok").ok() == "ok"


def environment(caller, *flags, **options):
    pairs = caller.sbx(*flags, "env", "-0", **options).ok().split("\0")[:-1]
    found = dict(pair.split("=", 1) for pair in pairs)
    assert len(found) == len(pairs)
    return found


def test_the_environment_is_exactly_this(caller):
    kept = {"LANG": "C", "LC_ALL": "C.UTF-8", "LC_TIME": "C", "TZ": "UTC", "TERM": "vt100"}
    dropped = {"SSH_AUTH_SOCK": "/s", "AWS_SECRET_ACCESS_KEY": "s", "https_proxy": "http://u:p@h",
               "LD_LIBRARY_PATH": "/nowhere", "LANGSMITH_API_KEY": "s", "TERMINAL_TOKEN": "s"}
    found = environment(caller, env={**kept, **dropped})
    assert found.pop("USER") == ("sandbox" if caller.is_root else "tester")
    found.pop("NPM_CONFIG_GLOBALCONFIG", None)
    assert found == {**kept, "PATH": f"{caller.env['PATH']}:{caller.home}/.local/bin",
                     "HOME": str(caller.home), "NPM_CONFIG_PREFIX": f"{caller.home}/.local",
                     "SBX_STATUS": "/run/sbx/status.json"}


def test_named_variables_are_passed(caller):
    flags = ["-e", "PASSED", "-e", "ABSENT", "-e", "SET=a=b c\n", "-e", "EMPTY=",
             "-e", "TWICE=1", "-e", "TWICE=2", "-e", "TERM=dumb"]
    found = environment(caller, *flags, env={"PASSED": "yes"})
    assert [found.get(name) for name in ("PASSED", "ABSENT", "SET", "EMPTY", "TWICE", "TERM")] \
        == ["yes", None, "a=b c\n", "", "2", "dumb"]


def test_a_caller_with_no_environment(caller):
    run = caller.run("env", "-i", caller.prefix / "bin/sbx-run", "sh", "-c", "touch ~/a && ls ~/a")
    assert run.ok().endswith("/a")


def test_message_queues_work_and_are_the_sandboxs_own(caller):
    script = ("python3 -c 'import ctypes, os, sys; "
              "sys.exit(ctypes.CDLL(None).mq_open(b\"/%s\", os.O_RDWR | %s, 0o666, None) < 0)'")
    name = f"of-{caller.uid}"
    assert caller.works_inside(f"{script % (name, 'os.O_CREAT')} && {script % (name, 0)}")
    assert not caller.works_outside(script % (name, 0))
    assert caller.works_outside(script % (name, "os.O_CREAT"))
    assert not caller.works_inside(script % (name, 0))
