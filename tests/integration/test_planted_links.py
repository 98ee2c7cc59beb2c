"""Nothing that an earlier command left in the workspace widens the next sandbox."""

import json

import pytest


@pytest.fixture
def vault(caller):
    """A folder that no policy here names. It must come through untouched."""
    folder = caller.write(caller.home / "vault/sub/canary", "secret").parent.parent
    before = sorted(folder.rglob("*"))
    yield folder
    assert sorted(folder.rglob("*")) == before
    assert (folder / "sub/canary").read_text() == "secret"


@pytest.mark.parametrize("flag", ["--read", "--write"])
@pytest.mark.parametrize("path", ["link", "link/sub", "link/sub/canary", "link/../vault"])
def test_a_link_at_a_source_or_its_parent(caller, vault, flag, path):
    caller.write("vault/decoy")
    (caller.workspace / "link").symlink_to(vault)
    run = caller.inside(f"cat {vault}/sub/canary link/sub/canary", flag, path)
    assert "secret" not in run.out
    if ".." not in path:
        run.refused("link")
    assert caller.sbx(flag, vault, "cat", "link/sub/canary").ok() == "secret"


def test_a_link_in_another_writable_grant(caller, vault):
    cache = caller.mkdir(caller.home / "cache")
    (cache / "link").symlink_to(vault)
    grants = [f"--write={cache}", f"--read={cache}/link"]
    for flags in (grants, grants[::-1]):
        caller.sbx(*flags, "cat", cache / "link/sub/canary").refused("link")
    assert caller.sbx(grants[1], "cat", cache / "link/sub/canary").ok() == "secret"


def test_a_trusted_link_that_leads_through_a_planted_one(caller, vault):
    (caller.home / "data").symlink_to(caller.workspace / "data")
    caller.write("data/sub/canary", "plain")
    assert caller.inside("cat ~/data/sub/canary", "--read", "~/data").ok() == "plain"
    caller.inside(f"rm -r data && ln -s {vault} data").ok()
    caller.inside("cat ~/data/sub/canary", "--read", "~/data").refused("link")


@pytest.mark.parametrize("place", ["link", "link/new", "link/sub"])
def test_a_link_at_a_target_or_its_parent(caller, vault, place):
    data = caller.write(caller.home / "data/file").parent
    flags = ("--set", f"filesystem.read=[{{path: {data}, at: {caller.workspace}/{place}}}]")
    (caller.workspace / "link").symlink_to(vault)
    caller.sbx(*flags, "true").refused("link")
    (caller.workspace / "link").unlink()
    caller.mkdir(place)
    assert caller.sbx(*flags, "ls", place).ok() == "file"


def test_no_mount_point_is_made_in_the_workspace(caller):
    data = caller.mkdir(caller.home / "data")
    flags = ("--set", f"filesystem.read=[{{path: {data}, at: {caller.workspace}/new}}]")
    caller.sbx(*flags, "true").refused("new")
    assert list(caller.workspace.iterdir()) == []


@pytest.mark.parametrize("key", ["protect", "hide"])
@pytest.mark.parametrize("path", ["link", "link/sub"])
def test_a_link_at_a_protected_or_hidden_path(caller, vault, key, path):
    (caller.workspace / "link").symlink_to(vault)
    script = f"cat link/sub/canary {vault}/sub/canary"
    assert "secret" not in caller.inside(script, "--set", f"filesystem.{key}={path}").out
    assert "secret" in caller.outside(script).out


@pytest.mark.parametrize("entry", ["{workspace}/bin", "bin"])
def test_a_link_in_the_workspace_that_is_on_the_path(caller, vault, entry):
    (caller.workspace / "bin").symlink_to(vault / "sub")
    caller.env["PATH"] += ":" + entry.format(workspace=caller.workspace)
    script = f"cat bin/canary || cat {vault}/sub/canary"
    assert not caller.works_inside(script)
    assert caller.works_outside(script)


def test_the_commands_environment_and_arguments_mount_nothing(caller, vault):
    tool = caller.write(caller.home / "tools/bin/tool", "#!/bin/sh\necho ran\n", 0o755)
    path = f"{tool.parent}:{caller.env['PATH']}"
    assert caller.sbx("-e", f"PATH={path}", "tool").status == 127
    assert caller.sbx(tool).status == 127
    assert not caller.works_inside(f"cat {vault}/sub/canary", "-e", f"HOME={vault}")
    assert caller.sbx("tool", env={"PATH": path}).ok() == "ran"


@pytest.mark.parametrize("when", ["before", "during"])
def test_the_result_file_is_not_written_through_a_link(caller, vault, when):
    plant = f"ln -sf {vault}/sub/canary result.json"
    if when == "before":
        caller.outside(plant).ok()
    caller.inside(plant if when == "during" else "true", "--result", "result.json")
    assert (vault / "sub/canary").read_text() == "secret"
    caller.sbx("--result", "plain.json", "true").ok()
    assert '"ended"' in (caller.workspace / "plain.json").read_text()


def test_the_command_cannot_forge_the_result(caller):
    caller.inside("echo forged >f; mv f result.json; exit 3", "--result", "result.json")
    assert json.loads((caller.workspace / "result.json").read_text())["exit_code"] == 3


@pytest.mark.parametrize("path", [".git", ".git/commondir", ".git/config", ".git/HEAD"])
def test_a_fifo_where_git_keeps_a_file_does_not_hold_the_start_up(caller, path):
    caller.outside(f"git init -q . && rm -rf {path} && mkfifo {path}").ok()
    assert caller.sbx("echo", "ran", timeout=10).ok() == "ran"


@pytest.mark.parametrize("change", ["echo >>{}", "rm {}", "mv conf old"])
def test_the_policy_file_is_not_writable(caller, change):
    policy = caller.write("conf/policy.yaml", "strict: true\n")
    assert not caller.works_inside(change.format(policy), "-p", policy)
    assert caller.works_inside(change.format(policy))


def test_the_default_policy_file_is_not_writable(caller):
    policy = caller.write(caller.home / ".config/sbx/policy.yaml", "strict: true\n")
    other = caller.write(caller.home / ".config/other")
    assert not caller.works_inside(f"echo >>{policy}", "--write", "~/.config")
    assert caller.works_inside(f"echo >>{other}", "--write", "~/.config")


@pytest.mark.parametrize("program", ["bin/sbx-run", "libexec/sbx/sbx-gateway"])
@pytest.mark.parametrize("change", ["chmod 777 {}", "rm {}", "mv local old"])
def test_sbxs_own_programs_are_not_writable(caller, program, change):
    caller.run("cp", "-r", caller.prefix, "local").ok()
    script = change.format(f"local/{program}")
    copy_first = {"PATH": f"{caller.workspace}/local/bin:{caller.env['PATH']}"}
    assert not caller.works_inside(script, env=copy_first)
    assert caller.works_inside(script)


def test_no_policy_is_picked_up_from_the_workspace(caller):
    for name in ("policy.yaml", "sbx.yaml", ".sbx.yaml", ".sbx/policy.yaml", "sbx/policy.yaml",
                 ".config/sbx/policy.yaml"):
        caller.write(name, "env: [PLANTED=1]\n")
    for env in ({}, {"XDG_CONFIG_HOME": "."}, {"XDG_CONFIG_HOME": ""}):
        assert not caller.works_inside("printenv PLANTED", env=env)
    assert caller.works_inside("printenv PLANTED", "-p", "policy.yaml")
