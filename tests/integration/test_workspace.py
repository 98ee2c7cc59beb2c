"""The workspace's modes, and the paths that `filesystem` adds and takes away."""

from pathlib import Path

import pytest

from support import linux
from support.timing import wait_until

CHANGES = ["echo x >>file", "touch new", "rm file", "mv file other", "mkdir folder",
           "ln -s file link", "chmod 600 file", "touch -d @0 file", "truncate -s 0 file"]


@pytest.mark.parametrize("change", CHANGES)
def test_a_read_only_workspace(caller, change):
    caller.write("file", "text")
    assert caller.inside("cat file", "--workspace-mode", "ro").ok() == "text"
    assert not caller.works_inside(change, "--workspace-mode", "ro")
    assert caller.works_inside(change, "--workspace-mode", "rw")


def test_a_scratch_workspace_is_empty_and_private(caller):
    file = caller.write("file")
    script = f"pwd; ls -A; test ! -e {file} && touch new"
    assert caller.inside(script, "--workspace-mode", "scratch").ok() == "/workspace"
    assert list(caller.workspace.iterdir()) == [file]


def test_another_workspace(caller):
    caller.write("here")
    other = caller.write(caller.home / "other dir/there").parent
    for name in (other, "../other dir", "~/other dir", f"{other}/"):
        script = f"pwd; ls; test ! -e {caller.workspace}/here"
        assert caller.inside(script, "-w", name).ok() == f"{other}\nthere"


def test_a_command_starts_in_the_callers_folder_within_the_workspace(caller):
    folder = caller.mkdir("a/b")
    assert caller.sbx("-w", caller.workspace, "pwd", cwd=folder).ok() == str(folder)


@pytest.mark.parametrize("place", ["/project", "/tmp/a/b", "/deep/er/still"])
def test_a_workspace_at_another_place(caller, place):
    script = f"pwd; touch new; test ! -e {caller.workspace}"
    assert caller.inside(script, "--set", f"workspace.at={place}").ok() == place
    assert (caller.workspace / "new").exists()


def test_a_workspace_under_tmp(caller):
    script = "cd $(mktemp -d); trap 'rm -r $PWD' EXIT; sbx-run touch new && ls"
    assert caller.outside(script).ok() == "new"


def test_a_workspace_with_an_awkward_name(caller):
    folder = caller.mkdir("a b,c:d\\e\nü")
    assert caller.inside("touch new; pwd", cwd=folder).ok() == str(folder)


def test_the_root_and_the_home_are_not_implied_workspaces(caller):
    for folder in ("/", caller.home):
        caller.sbx("echo", "ran", cwd=folder).refused("workspace")
        assert caller.sbx("--workspace-mode", "scratch", "echo", "ran", cwd=folder).ok() == "ran"
    assert caller.sbx("-w", caller.home, "ls", cwd=caller.home).ok() == "proj"


@pytest.mark.parametrize("name", ["data", "data/file"])
def test_read_and_write_grants(caller, name):
    file = caller.write(caller.home / "data/file", "text")
    sibling = caller.write(caller.home / "sibling")
    path = caller.home / name
    assert not caller.works_inside(f"cat {file}")
    assert caller.inside(f"cat {file}", "--read", path).ok() == "text"
    assert not caller.works_inside(f"echo >>{file} || cat {sibling}", "--read", path)
    assert caller.works_inside(f"printf s >>{file}", "--write", path)
    assert file.read_text() == "texts"


def test_a_grant_at_another_place(caller):
    file = caller.write(caller.home / "data/file", "text")
    flags = ("--set", f"filesystem.write=[{{path: {file.parent}, at: /data}}]")
    assert caller.inside(f"test ! -e {file} && mv /data/file /data/moved", *flags).ok() == ""
    assert file.with_name("moved").read_text() == "text"


@pytest.mark.parametrize("order", [1, -1])
def test_the_deeper_grant_wins_in_either_order(caller, order):
    outer, inner = caller.home / "outer", caller.mkdir(caller.home / "outer/inner")
    script = f"touch {outer}/a && echo outer; touch {inner}/a && echo inner; true"
    for grants, writable in (([f"--read={outer}", f"--write={inner}"], "inner"),
                             ([f"--write={outer}", f"--read={inner}"], "outer")):
        assert caller.inside(script, *grants[::order]).ok() == writable


def test_a_writable_folder_in_a_read_only_workspace(caller):
    caller.mkdir("out")
    flags = ("--workspace-mode", "ro", "--write", "out")
    assert caller.works_inside("touch out/a", *flags)
    assert not caller.works_inside("touch a", *flags)


def test_reading_the_home_leaves_the_workspace_writable(caller):
    caller.write(caller.home / "notes", "text")
    assert caller.inside("touch new && cat ~/notes", "--read", "~").ok() == "text"


def test_read_only_is_recursive(caller):
    data = caller.mkdir(caller.home / "data/nested").parent
    caller.mount(caller.write(caller.home / "source/file").parent, data / "nested")
    assert caller.works_inside(f"cat {data}/nested/file", "--read", data)
    assert not caller.works_inside(f"chmod 600 {data}/nested/file", "--read", data)
    assert caller.works_inside(f"chmod 600 {data}/nested/file", "--write", data)


def test_a_mount_within_a_system_folder_is_read_only(caller):
    folder = caller.mount("tmpfs", "/usr/src", "tmpfs")
    caller.write(folder / "file", mode=0o666)
    assert caller.works_inside(f"cat {folder}/file")
    assert not caller.works_inside(f"touch {folder}/file")
    assert caller.works_outside(f"touch {folder}/file")


READ_SECRET = "grep -r secret . 2>&1 | grep :secret"


@pytest.mark.parametrize("hidden", ["a/b/key", "a/b", "a"])
def test_a_hidden_path_cannot_be_uncovered(caller, hidden):
    key = caller.write("a/b/key", "secret")
    tricks = f"chmod -R 700 {hidden}; ln a/b/key hard; echo x >a/b/key; rm -rf {hidden}; "
    assert caller.works_inside(READ_SECRET)
    assert not caller.works_inside(tricks + READ_SECRET, "--hide", hidden)
    assert key.read_text() == "secret"


def test_moving_a_parent_does_not_uncover_a_hidden_file_for_the_next_run(caller):
    caller.write("a/key", "secret")
    caller.works_inside("mv a b", "--hide", "a/key")
    assert not caller.works_inside(READ_SECRET, "--hide", "a/key")
    assert caller.works_inside(READ_SECRET)


def test_closing_a_parent_does_not_uncover_a_hidden_file_for_the_next_run(caller):
    caller.write("a/key", "secret")
    caller.inside("chmod 0 a", "--hide", "a/key").ok()
    script = "chmod 755 a && cat a/key"
    assert caller.inside(script, "--hide", "a/key").out == ""
    assert caller.inside(script).ok() == "secret"


def test_hiding_applies_wherever_the_path_shows(caller):
    caller.write("key", "secret")
    flags = ("--set", "workspace.at=/project", "--set", "filesystem.read=[{path: ., at: /again}]")
    for path in ("/project/key", "/again/key"):
        assert caller.works_inside(f"grep secret {path}", *flags)
        assert not caller.works_inside(f"grep secret {path}", *flags, "--hide", "key")


def test_hiding_within_a_grant_and_a_system_folder(caller):
    key = caller.write(caller.home / "data/key", "secret")
    for path, word in ((key, "secret"), ("/etc/services", "ssh"), ("/usr/include", "printf")):
        assert caller.works_inside(f"grep -rq {word} {path}", "--read", key.parent)
        assert not caller.works_inside(f"grep -rq {word} {path}", "--read", key.parent,
                                       "--hide", path)


def test_hiding_beats_a_grant_beneath_it(caller):
    key = caller.write(caller.home / "data/sub/key", "secret")
    assert "secret" in caller.sbx("--read", key.parent, "cat", key).out
    assert "secret" not in caller.sbx("--read", key.parent, "--hide", "~/data", "cat", key).out


def test_a_missing_hidden_path_leaves_no_placeholder(caller):
    assert caller.inside("ls -A", "--hide", ".env", "--hide", "a/b/c").ok() == ""
    assert list(caller.workspace.iterdir()) == []


@pytest.mark.parametrize("path, existed", [("key", True), ("key", False), ("a/b/key", False)])
def test_a_hidden_file_that_the_host_puts_in_place_is_covered(caller, path, existed):
    if existed:
        caller.write(path, "secret")
    readable = caller.asker(f"grep secret {path}", "--hide", path)
    control = caller.asker(f"grep secret {path}")
    for _ in range(2):
        caller.mkdir((caller.workspace / path).parent)
        caller.write("new", "secret").rename(caller.workspace / path)
        wait_until(lambda: not readable(), "the new file to be covered")
        assert control()


def test_a_protected_file_that_the_host_replaces_is_covered(caller):
    file = caller.write("Makefile")
    flags = ("--set", "filesystem.protect=Makefile")
    covered = caller.asker("grep new Makefile && ! test -w Makefile", *flags)
    control = caller.asker("test -w Makefile")
    caller.write("new", "new").rename(file)
    wait_until(covered, "the new file to be covered")
    assert control()


@pytest.mark.parametrize("protected", ["ci/jobs/run", "ci/jobs"])
@pytest.mark.parametrize("change", [
    "echo >>ci/jobs/run", "rm ci/jobs/run", "mv ci/jobs ci/old", "mv ci old"])
def test_a_protected_path(caller, protected, change):
    caller.write("ci/jobs/run", "text")
    flags = ("--set", f"filesystem.protect=[{protected}]")
    assert caller.inside("touch ci/other && cat ci/jobs/run", *flags).ok() == "text"
    assert not caller.works_inside(change, *flags)
    assert caller.works_inside(change)


def test_a_mount_made_on_the_host_does_not_come_in(caller):
    shared = caller.mount(caller.workspace, ".")
    linux.mount("none", shared, flags=linux.MS_SHARED)
    folder = caller.mkdir("late")
    visible = caller.asker("test -e late/file")
    caller.mount(caller.write(caller.home / "source/file").parent, folder)
    assert (folder / "file").exists()
    assert not visible()


def test_the_hosts_mount_table_is_unchanged(caller):
    shared = caller.mount(caller.workspace, ".")
    linux.mount("none", shared, flags=linux.MS_SHARED)
    caller.outside("git init -q . && touch key").ok()
    before = Path("/proc/self/mountinfo").read_text()
    assert caller.asker("true", "--hide", "key")()
    assert Path("/proc/self/mountinfo").read_text() == before


@pytest.mark.callers("user")
def test_a_path_that_no_command_could_open_needs_no_hiding(caller):
    caller.write("../closed/key", "secret").parent.chmod(0)
    caller.cleanup.callback((caller.home / "closed").chmod, 0o700)
    assert not caller.works_inside("chmod 755 ../closed || cat ../closed/key",
                                   "--read", "../closed", "--hide", "../closed/key")


@pytest.mark.callers("user")
def test_hidden_files_share_the_pins_of_their_folders(caller):
    flags = [word for number in range(1500)
             for word in ("--hide", caller.write(f"a/b/{number}", "secret"))]
    assert caller.inside("cat a/b/* 2>/dev/null; ls a/b | wc -l", *flags).ok() == "1500"
