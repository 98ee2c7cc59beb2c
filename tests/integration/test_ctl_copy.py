"""sbx-ctl cp, and what a command may have planted for it."""

import os
import resource
import stat

import pytest

from support.persistent import Box, refused


@pytest.fixture
def box(caller):
    return Box(caller, "--name", "b")


@pytest.fixture
def canary(caller):
    path = caller.write("../private/canary", "intact")
    yield path
    assert path.read_text() == "intact" and os.listdir(path.parent) == ["canary"]


def describe(top):
    return {str(path.relative_to(top)):
            os.readlink(path) if path.is_symlink() else
            (stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes())
            for path in top.rglob("*")}


def test_a_file_goes_in_and_out(box, caller):
    data = os.urandom(1 << 20)
    source = caller.write("../tool", data, mode=0o755)
    for place, found in (("/tmp/new", "/tmp/new"), ("/tmp", "/tmp/tool"), ("", "tool"),
                         ("a/b/", "a/b/tool"), ("c/d/e", "c/d/e")):
        box.ctl("cp", source, f"b:{place}").ok()
        box.sh(f"test -x {found} && test -O {found}").ok()
        box.ctl("cp", f"b:{found}", "../back").ok()
        assert (caller.home / "back").read_bytes() == data
    assert (caller.workspace / "c/d/e").stat().st_uid == caller.uid


def test_a_dash_is_the_standard_stream(box):
    box.ctl("cp", "-", "b:/tmp/note", input="text").ok()
    assert box.ctl("cp", "b:/tmp/note", "-").out == "text"
    box.ctl("cp", "b:/tmp/note", "/dev/null").ok()
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode)


def test_a_folder_goes_in_and_out_with_its_links_and_modes(box, caller, canary):
    tree = caller.mkdir("../tree")
    caller.write(tree / "sub/odd \n name", "text", mode=0o600)
    caller.write(tree / "empty-file")
    caller.mkdir(tree / "private").chmod(0o700)
    (tree / "link").symlink_to(canary)
    box.ctl("cp", tree, "b:/tmp").ok()
    assert box.sh("cat /tmp/tree/link").status == 1
    box.ctl("cp", "b:/tmp/tree", "../back").ok()
    assert describe(caller.home / "back") == describe(tree)


def test_many_files_of_all_sizes_go_in_through_a_fork_and_out(caller):
    box = Box(caller, "--name", "b", "--workspace-mode", "scratch")
    tree = caller.mkdir("../tree")
    sizes = [*range(70), 8191, 8192, 16383, 16384, 16385, 100_000]
    for folder in (tree, tree / "sub"):
        for size in sizes:
            caller.write(folder / str(size), os.urandom(size), mode=0o700 if size % 2 else 0o644)
    box.ctl("cp", tree, "b:").ok()
    box.ctl("fork", "--name", "child", "b").ok()
    caller.cleanup.callback(box.ctl, "kill", "child")
    box.ctl("cp", "child:tree", "../back").ok()
    assert describe(caller.home / "back") == describe(tree)


ODD_TREE = """mkdir -p tree/shut tree/fixed; cd tree
    echo 1 | tee old shut/in none fixed/f >/dev/null
    ln old shut/link; truncate -s 100M holes; echo end >>holes; mkfifo -m 640 fifo; ln -s old sym
    python3 -c 'import os; os.setxattr("holes", "user.tag", b"kept")' 2>/dev/null
    touch -hd '2020-01-02 03:04:05.678' * shut/* fixed/* .; chmod 0 none shut; chmod 555 fixed"""
FACTS = ("cd tree; stat -c '%n %A %y' . *; chmod u+rX *; stat -c '%n %h' old shut/link; "
         "test $(stat -c %b holes) -lt 99 && cat none shut/in && tail -c 4 holes")


@pytest.mark.parametrize("way", ["in", "out", "fork", "again"])
def test_a_copy_is_faithful(caller, way):
    box = Box(caller, "--name", "b", "--workspace-mode", "scratch")
    caller.outside(f"mkdir model; cd model; {ODD_TREE}").ok()
    expected = caller.outside(FACTS, cwd="model").ok()
    if way == "in":
        caller.outside(ODD_TREE).ok()
        box.ctl("cp", "tree", "b:").ok()
        assert box.sh(FACTS).ok() == caller.outside(FACTS).ok() == expected
        return
    box.sh(ODD_TREE).ok()
    if way == "fork":
        box.ctl("fork", "--name", "child", "b").ok()
        caller.cleanup.callback(box.ctl, "kill", "child")
        assert box.ctl("exec", "child", "--", "bash", "-c", FACTS).ok() == expected
    elif way == "out":
        box.ctl("cp", "b:tree", ".").ok()
        assert caller.outside(FACTS).ok() == expected
    else:
        box.ctl("cp", "b:tree", ".").ok()
        box.sh("echo 2 >tree/fixed/f").ok()
        box.ctl("cp", "b:tree", ".").ok()
        assert caller.outside("cat tree/fixed/f; stat -c %a tree/fixed").ok() == "2\n555"
    assert box.sh(FACTS).ok() == expected


def test_a_copy_out_has_no_set_id_bit_and_no_socket(caller):
    box = Box(caller, "--name", "b", "--workspace-mode", "scratch")
    box.sh("mkdir d; touch d/f; chmod 6755 d/f").ok()
    box.ctl("cp", "b:d", ".").ok()
    assert caller.outside("stat -c %a d/f").ok() == "755"
    box.sh("python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"d/s\")'").ok()
    refused(box.ctl("cp", "b:d", "."), "d/s is a socket")
    refused(box.ctl("cp", "b:/proc/self", "."))
    box.ctl("kill", box.ctl("fork", "b").ok()).ok()


@pytest.mark.parametrize("plant", ["mkfifo 20", "ln -s ../aim 20", "mkdir 20"])
def test_one_file_among_many_that_cannot_be_written_is_named(box, caller, plant):
    for name in range(40):
        caller.write(f"../tree/{name}", "new")
    box.sh(f"mkdir /tmp/tree; cd /tmp/tree; echo old >../aim; {plant}").ok()
    refused(box.ctl("cp", "../tree", "b:/tmp", timeout=5), "/tmp/tree/20 is not a regular file")
    assert box.sh("cat /tmp/aim; find /tmp -name '.sbx*'").ok() == "old"


def test_a_file_that_does_not_know_its_size_goes_in_whole(box):
    box.ctl("cp", "/proc/self/environ", "b:/tmp/file", env={"LONG": "x" * 50_000}).ok()
    assert "LONG=" + "x" * 50_000 + "\0" in box.ctl("cp", "b:/tmp/file", "-").out


def test_paths_mean_what_they_do_to_a_command(box, caller, canary):
    caller.write("real/file", "inside")
    box.sh(f"ln -s {canary} file; ln -s {canary.parent} folder; ln -s ../private up; "
           "ln -s real fair").ok()
    assert box.ctl("cp", "b:fair/file", "-").ok() == "inside"
    box.ctl("cp", "-", "b:fair/new", input="new").ok()
    assert (caller.workspace / "real/new").read_text() == "new"
    paths = ("file", "folder/canary", "up/canary", "../private/canary", canary,
             f"/../..{canary}", f"/proc/1/root{canary}", "/proc/self/cwd/../private/canary")
    for path in paths:
        refused(box.ctl("cp", f"b:{path}", "-"))
    # These may well succeed, in the sandbox's own home.
    for path in paths:
        box.ctl("cp", "-", f"b:{path}", input="tampered")


def test_only_regular_files_are_copied(box):
    box.sh("mkfifo fifo; ln -s /dev/zero zero; ln -s loop loop; ln -s /proc/self/environ env; "
           "echo text >regular").ok()
    assert box.ctl("cp", "b:regular", "-").ok() == "text"
    for path in ("fifo", "zero", "loop", "env", "/dev/ptmx", "/proc/1/environ", "/proc/1/mem",
                 "/proc/self/maps", "/proc/self/exe", "absent"):
        refused(box.ctl("cp", f"b:{path}", "-", timeout=5))
    for path in ("fifo", "zero", "/dev/null", "/proc/self/oom_score_adj"):
        refused(box.ctl("cp", "-", f"b:{path}", input="1", timeout=5))


def test_the_policy_binds_copies_too(caller):
    caller.outside("git init -q").ok()
    caller.write("hidden", "secret")
    shown = caller.write("../shown/file", "shown")
    box = Box(caller, "--name", "b", "--hide", "hidden", "--read", shown.parent)
    for path in ("fair", ".git/config", ".git/hooks/pre-commit"):
        box.ctl("cp", "-", f"b:{path}", input="tampered").ok()
    for path in ("hidden", shown, "/usr/new", "/etc/hosts"):
        refused(box.ctl("cp", "-", f"b:{path}", input="tampered"))
    assert box.ctl("cp", f"b:{shown}", "-").ok() == "shown"
    assert "secret" not in box.ctl("cp", "b:hidden", "-").out
    assert caller.outside("grep -rl --exclude-dir=sbx tampered . ../shown").ok() == "./fair"


def test_copying_out_follows_no_link_below_the_destination(box, caller, canary):
    box.sh(f"mkdir -p /tmp/a /tmp/b/sub out; echo new | tee /tmp/a/file /tmp/b/sub/canary; "
           f"ln -s {canary} out/file; ln -s {canary.parent} out/sub").ok()
    box.ctl("cp", "b:/tmp/a/.", "out").ok()
    assert (caller.workspace / "out/file").read_text() == "new\n"
    refused(box.ctl("cp", "b:/tmp/b/.", "out"), "sub")


def test_nor_a_link_that_a_command_put_in_the_destinations_place(box, caller, canary):
    box.sh(f"echo new >/tmp/canary; mkdir honest; ln -s {canary.parent} out").ok()
    box.ctl("cp", "b:/tmp/canary", "honest").ok()
    assert (caller.workspace / "honest/canary").read_text() == "new\n"
    box.ctl("cp", "b:/tmp/canary", "out")


def test_copying_in_follows_the_callers_link_and_not_a_commands(box, caller, canary):
    (caller.home / "own").symlink_to(canary)
    box.ctl("cp", caller.home / "own", "b:/tmp/given").ok()
    box.sh(f"ln -s {canary} planted").ok()
    box.ctl("cp", "planted", "b:/tmp/taken")
    assert box.sh("cat /tmp/given /tmp/taken").out == "intact"


def test_a_copy_that_fails_leaves_the_old_file(caller):
    box = Box(caller, "--name", "b", "--disk", "4M")
    box.ctl("cp", "-", "b:/tmp/file", input="old").ok()
    refused(box.ctl("cp", caller.write("large", bytes(8 << 20)), "b:/tmp/file"), "space")
    box.sh("cat /dev/zero >/tmp/full")
    refused(box.ctl("cp", caller.write("small", "new"), "b:/tmp/file"), "space")
    box.sh("rm /tmp/full").ok()
    assert box.sh("ls -A /tmp; cat /tmp/file").ok() == "file\nold"


def test_a_deep_path_is_made_on_a_small_stack(caller):
    box = Box(caller, preexec=lambda: resource.setrlimit(resource.RLIMIT_STACK, (1 << 20,) * 2))
    path = "/tmp/" + "a/" * 400 + "f"
    box.ctl("cp", "-", f"{box.id}:{path}", input="deep").ok()
    assert box.sh(f"cat {path}").ok() == "deep"
