"""programs.allow and programs.deny. The routes round them are in test_bypass.py."""

import os
from pathlib import Path

import pytest

from support.persistent import Box
from support.registry import shared_object
from support.timing import wait_until


def allow(*programs):
    return [word for program in programs for word in ("--program", program)]


def denials(run):
    return [(each["kind"], each["target"], each["rule"]) for each in run.result["denials"]]


@pytest.mark.parametrize("flags, rule", [(allow("echo"), "programs.allow"),
                                         (["--deny-program", "uname"], "programs.deny")])
def test_a_refused_command_is_a_denial(caller, flags, rule):
    run = caller.sbx(*flags, "uname", result=True)
    assert (run.status, run.out, denials(run)) == (126, "", [("program", "uname", rule)])
    assert "uname" in run.err
    run = caller.sbx(*flags, "echo", "ran", result=True)
    assert (run.ok(), denials(run)) == ("ran", [])
    assert "programs" in run.result["enforced"]
    assert caller.sbx(*flags, "absent").status == 127


@pytest.mark.parametrize("entry", ["uname", "unam?", "/usr/bin/uname", "/bin/uname"])
def test_an_entry_is_a_name_a_pattern_or_a_path(caller, entry):
    assert caller.sbx(*allow(entry), "uname").ok() == "Linux"
    assert caller.sbx(*allow(entry), "true").status == 126
    assert caller.sbx("--deny-program", entry, "uname").status == 126
    assert caller.sbx("--deny-program", entry, "true").status == 0


def test_a_name_that_matches_nothing_is_no_error(caller):
    assert caller.sbx(*allow("absent", "true"), "--deny-program", "missing", "true").status == 0


def test_an_empty_allowlist_allows_nothing(caller):
    assert caller.sbx("--set", "programs.allow=[]", "true").status == 126
    assert caller.sbx("--set", "programs.deny=[]", "true").status == 0


def test_deny_wins_over_allow(caller):
    flags = [*allow("uname", "true"), "--deny-program", "uname"]
    assert [caller.sbx(*flags, name).status for name in ("uname", "true")] == [126, 0]


@pytest.mark.parametrize("flags", [allow("bash", "env", "true"), ["--deny-program", "uname"]])
def test_it_holds_for_every_descendant_and_every_command(caller, flags):
    box = Box(caller, *flags)
    for name, status in (("uname", 126), ("true", 0)):
        assert box.sh(f"""env -i /bin/bash -c '(env {name}) & wait $!'""").status == status
        assert box.do("exec", name).status == status


@pytest.mark.parametrize("flags", [allow("cat"), ["--deny-program", "uname"]])
def test_a_refused_program_cannot_be_read_wherever_it_shows(caller, flags):
    again = ["--set", "filesystem.read=[{path: /usr/bin, at: /again}]"]
    for folder in ("/usr/bin", "/again"):
        assert caller.sbx(*flags, *again, "cat", f"{folder}/uname").status == 1
        assert caller.sbx(*flags, *again, "cat", f"{folder}/cat").status == 0


@pytest.mark.parametrize("flags", [allow("cat"), ["--deny-program", "uname"]])
def test_a_refused_program_cannot_be_copied_out_for_the_sandbox(caller, flags):
    box = Box(caller, *flags)
    assert box.ctl("cp", f"{box.id}:/usr/bin/uname", "copy").status == 125
    assert box.ctl("cp", f"{box.id}:/usr/bin/cat", "copy").status == 0


def test_a_name_covers_hard_links_and_inner_folders(caller):
    versioned = caller.outside("perl -e 'printf q(perl%vd), $^V'").ok()
    for name, script in (("perl", f"{versioned} -e1"), ("git", "/usr/lib/git-core/git version")):
        assert not caller.works_inside(script, "--deny-program", name)
        assert caller.works_inside(script)


def test_a_scripts_interpreter_is_not_allowed_implicitly(caller):
    tool = caller.write(caller.home / "tools/bin/tool", "#!/bin/dash\necho ran", 0o755)
    env = {"PATH": f"{tool.parent}:{caller.env['PATH']}"}
    assert caller.sbx(*allow("tool"), "tool", env=env).status == 126
    assert caller.sbx(*allow("tool", "dash"), "tool", env=env).ok() == "ran"


def test_a_program_that_a_sandbox_could_replace_is_never_allowed(caller):
    tool = caller.write("bin/tool", Path("/bin/true").read_bytes(), 0o755)
    env = {"PATH": f"{tool.parent}:{caller.env['PATH']}"}
    caller.sbx(*allow(tool), tool).refused("programs.allow")
    assert caller.sbx(*allow("tool"), tool, env=env).status == 126
    assert caller.sbx(tool).status == 0


@pytest.mark.parametrize("folder", [".", "/tmp", "/var/tmp", "/dev/shm", "~", "../data"])
def test_what_the_sandbox_wrote_does_not_run_under_an_allowlist(caller, folder):
    data = caller.mkdir(caller.home / "data")
    copy = f"cp /bin/cp {folder}/mine"
    script = f"{copy} || exit 9; {folder}/mine --version"
    assert caller.inside(script, "--write", data, *allow("bash", "cp")).status == 126
    assert caller.inside(script, "--write", data, "--deny-program", "uname").status == 0


def test_native_modules_load_only_from_read_only_mounts(caller):
    library = caller.mkdir(caller.home / "data") / "answer.so"
    shared_object(library)
    load = ["python3", "-c", f"import ctypes; print(ctypes.CDLL('{library}').answer())"]
    assert caller.sbx(*allow("python3"), "--read", library.parent, *load).ok() == "42"
    assert "failed to map" in caller.sbx(*allow("python3"), "--write", library.parent, *load).err
    assert caller.sbx("--write", library.parent, *load).ok() == "42"


def test_memory_files_are_refused_under_an_allowlist(caller):
    make = ["python3", "-c", "import os; os.memfd_create('a')"]
    assert "Errno" in caller.sbx(*allow("python3"), *make).err
    assert caller.sbx(*make).status == 0


def test_the_loader_runs_no_program_that_can_be_read(caller):
    tool = caller.write(caller.home / "data/tool", Path("/bin/true").read_bytes(), 0o755)
    script = f"{os.path.realpath('/usr/bin/ld.so')} {tool}"
    assert not caller.works_inside(script, "--read", tool.parent, *allow("bash"))
    assert caller.works_inside(script, "--read", tool.parent)


def test_deny_does_not_cover_a_copy_made_beforehand(caller):
    caller.write("uname", Path("/bin/uname").read_bytes(), 0o755)
    assert caller.sbx("--deny-program", "uname", "./uname").ok() == "Linux"


def test_a_program_stays_denied_when_the_host_replaces_it(caller):
    tool = caller.write(caller.home / "tools/bin/tool", "#!/bin/sh\n", 0o755)
    box = Box(caller, "--read", tool.parent, "--deny-program", tool)
    caller.write(tool.with_name("new"), "#!/bin/sh\n", 0o755).rename(tool)
    wait_until(lambda: box.do("exec", tool).status == 126, "the cover to be back")
    assert caller.sbx("--read", tool.parent, tool).status == 0


def test_a_refused_descendant_is_not_reported(caller):
    run = caller.inside("uname; exit $?", *allow("bash"), result=True)
    assert (run.status, denials(run)) == (126, [])
