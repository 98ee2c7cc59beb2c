"""Awkward hosts. On each, sbx either works, or stops with one message that names the fix."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.callers("user")


def on_host(caller, flaw, *argv):
    """Run a program where bubblewrap has given the machine a flaw."""
    return caller.run("bwrap", "--dev-bind", "/", "/", *flaw, "--", *argv)


def one_refusal(run, *words):
    run.refused(*words)
    assert run.err.count("\n") == 1


def test_user_namespaces_turned_off(caller):
    flaw = ["--unshare-user", "--disable-userns"]
    one_refusal(on_host(caller, flaw, "sbx-run", "true"), "max_user_namespaces")
    assert "max_user_namespaces" in on_host(caller, flaw, "sbx-ctl", "doctor").out
    on_host(caller, flaw[:1], "sbx-run", "true").ok()


def test_a_container_that_masks_proc(caller):
    flaw = ["--ro-bind", "/dev/null", "/proc/keys"]
    one_refusal(on_host(caller, flaw, "sbx-run", "true"), "/proc", "systempaths=unconfined")
    assert "systempaths" in on_host(caller, flaw, "sbx-ctl", "doctor").out
    on_host(caller, [], "sbx-run", "true").ok()


def test_a_read_only_cgroup_tree(caller):
    flaw = ["--ro-bind", "/sys/fs/cgroup", "/sys/fs/cgroup"]
    one_refusal(on_host(caller, flaw, "sbx-run", "--memory", "64M", "true"),
                "limits.memory", "cgroup_parent")
    assert "cgroup_parent" in on_host(caller, flaw, "sbx-ctl", "doctor").out
    on_host(caller, flaw, "sbx-run", "--pids", "20", "true").ok()


def test_no_runtime_folder(caller):
    script = "id=$(sbx-ctl create) && sbx-ctl exec $id echo hello && sbx-ctl kill $id"
    flaw = ["--unsetenv", "XDG_RUNTIME_DIR", "--bind", caller.mkdir("../tmp"), "/tmp",
            "--bind", caller.home.parent, caller.home.parent]
    assert on_host(caller, flaw, "sh", "-c", script).ok() == "hello"


@pytest.mark.parametrize("flaw", ["read-only", "full"])
def test_a_home_that_cannot_be_written(caller, flaw):
    home = caller.mkdir("../other")
    view = ["--size", "4096", "--tmpfs", home, "--setenv", "HOME", home,
            *(["--remount-ro", home] if flaw == "read-only" else [])]
    script = f"(echo full >~/file) 2>/dev/null; sbx-run %s touch {flaw}"
    on_host(caller, view, "sh", "-c", script % "").ok()
    assert (caller.workspace / flaw).exists()
    one_refusal(on_host(caller, view, "sh", "-c", script % "--workspace-mode cow"), "XDG_DATA_HOME")
    doctor = "(echo full >~/file) 2>/dev/null; sbx-ctl doctor | grep ^cow"
    assert "XDG_DATA_HOME" in on_host(caller, view, "sh", "-c", doctor).ok()
    assert on_host(caller, [], "sh", "-c", "sbx-ctl doctor | grep ^cow").ok().endswith("yes")
    assert caller.run("sbx-ctl", "ls", "--json").ok() == "[]"


@pytest.mark.parametrize("home", [[], ["--unsetenv", "HOME", "--unsetenv", "USER"]])
def test_a_caller_with_no_account(caller, home):
    flaw = ["--unshare-user", "--uid", "54321", "--gid", "54321", *home]
    script = "id -u && id -un >/dev/null && touch ~/file file"
    assert on_host(caller, flaw, "sbx-run", "sh", "-c", script).ok() == "54321"


def test_tools_reached_through_links_in_run(caller):
    tools = caller.write("../profile/bin/tool", "#!/bin/sh\necho found\n", 0o755).parent
    flaw = ["--tmpfs", "/run", "--symlink", tools, "/run/wrappers/bin",
            "--symlink", "/usr", "/run/current-system",
            "--setenv", "PATH", "/run/wrappers/bin:/run/current-system/bin"]
    run = on_host(caller, flaw, caller.prefix / "bin/sbx-run", "sh", "-c", "tool; command -v id")
    assert run.ok() == "found\n/run/current-system/bin/id"


def test_tools_reached_through_links_into_the_nix_store(caller):
    """As NixOS has it: a profile in the home, which leads by way of /nix/var into the store."""
    caller.write("../nix/store/abc-tool/bin/tool", "#!/bin/sh\necho found\n", 0o755)
    caller.mkdir("../nix/store/def-profile/bin").joinpath("tool").symlink_to(
        "/nix/store/abc-tool/bin/tool")
    caller.mkdir("../nix/var/profiles").joinpath("mine").symlink_to("/nix/store/def-profile")
    (caller.home / ".nix-profile").symlink_to("/nix/var/profiles/mine")
    root = [word for path in Path("/").iterdir() if path.name != "nix" for word in
            (("--symlink", path.readlink(), path) if path.is_symlink() else
             ("--dev-bind", path, path))]
    run = caller.run("bwrap", *root, "--ro-bind", caller.home / "nix", "/nix", "--setenv", "PATH",
                     f"{caller.home}/.nix-profile/bin:/usr/bin",
                     caller.prefix / "bin/sbx-run", "tool")
    assert run.ok() == "found"


def test_apparmors_restriction_is_named_with_a_profile_that_fits(caller):
    """Only Ubuntu's kernel has the switch, so here it is a file, and the refusal is another's."""
    flaw = ["--unshare-user", "--disable-userns", "--tmpfs", "/proc/sys/kernel", "--ro-bind",
            caller.write("../on", "1\n"), "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"]
    one_refusal(on_host(caller, flaw, "sbx-run", "true"), "sbx-ctl doctor --apparmor")
    profile = caller.run("sbx-ctl", "doctor", "--apparmor").ok()
    paths = re.search(r'"(.*)" flags=\(unconfined\) {\n  userns,', profile)[1]
    assert caller.outside(f"realpath -e --relative-to={caller.prefix} {paths}").ok().split() == [
        "bin/sbx-run", *(f"libexec/sbx/sbx-{name}" for name in ("supervisor", "gateway", "store"))]
    caller.run("cp", "-r", caller.prefix, "../any*").ok()
    assert "elsewhere" in caller.run("../any*/bin/sbx-ctl", "doctor", "--apparmor").err
