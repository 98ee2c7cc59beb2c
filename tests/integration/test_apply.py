"""`sbx-ctl apply`: all or some, conflicts with the host, and what it never makes."""

import json
import os
import subprocess

import pytest

from support import images
from support.changes import COW, change, ctl, diff, snapshot
from support.persistent import Box, refused

pytestmark = pytest.mark.callers("root", "user")


@pytest.fixture(autouse=True)
def tree(caller):
    for path in ("a", "b", "dir/c", "dir/sub/d", "spare/c"):
        caller.write(path, f"{path}\n")


def read(caller, path):
    return (caller.workspace / path).read_text()


def test_some_paths_then_the_rest(caller):
    id = change(caller, "echo 1 >a; rm b; mkdir -p new/deep; touch new/deep/{x,y}; rm -r dir")
    refused(ctl(caller, "apply", id, "a", "absent"), "absent has no changes")
    refused(ctl(caller, "apply", id, "../a"), "no changes")
    ctl(caller, "apply", id, "a", caller.workspace / "new/deep/x", "dir/sub", cwd="spare").ok()
    assert set(diff(caller, id)) == {"b", "new/deep/y", "dir", "dir/c"}
    caller.write("a", "the host's edit")
    ctl(caller, "apply", id).ok()
    assert sorted(snapshot(caller.workspace)) == [
        "a", "new", "new/deep", "new/deep/x", "new/deep/y", "spare", "spare/c"]
    assert read(caller, "a") == "the host's edit" and images.stored(caller, "sandboxes") == []


def test_it_ends_the_sandbox_and_waits_for_others(caller):
    box, other = Box(caller, *COW), Box(caller, *COW, cwd="dir")
    box.sh("echo 1 >a; sleep 600 &").ok()
    refused(box.do("apply"), other.id)
    assert box.sh("cat a").ok() == "1" and read(caller, "a") == "a\n"
    other.do("kill").ok()
    box.do("apply").ok()
    assert box.sh("true").status == 125 and read(caller, "a") == "1\n"


CONFLICTS = {
    "both edit": ("echo 1 >a", "echo host >a"),
    "the time is put back": ("echo 1 >a", "cp -p a ../t; echo h >a; touch -r ../t a"),
    "a mode": ("chmod +x a", "chmod 600 a"),
    "the host deletes": ("echo 1 >dir/c", "rm dir/c"),
    "the host deletes the folder": ("echo 1 >dir/c", "rm -r dir"),
    "both add": ("echo 1 >dir/new", "echo host >dir/new"),
    "the sandbox deletes": ("rm a", "echo host >a"),
    "an edit in a deleted tree": ("rm -r dir", "echo host >dir/sub/d"),
    "a new file in a deleted tree": ("rm -r dir", "echo host >dir/sub/new"),
    "a new file in a replaced tree": ("rm -r dir; mkdir dir", "echo host >dir/new"),
    "a link for the folder": ("echo 1 >dir/c", "rm -r dir; ln -s spare dir"),
    "another folder in its place": ("echo 1 >dir/c", "mv dir ../old; mv spare dir"),
    "and a new entry in it": ("echo 1 >dir/c", "mv dir ../old; mv spare dir; touch dir/new"),
    "the same further down": ("echo 1 >dir/sub/d",
                              "mv dir/sub ../old; mv ../sub dir; touch dir/sub/new"),
    "another workspace in its place": ("echo 1 >c", "mv ../proj ../old; mv ../old/spare ../proj"),
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_a_conflict_stops_it_before_it_writes(caller, case):
    inside, outside = CONFLICTS[case]
    caller.write("../sub/d", "the only copy")
    id = change(caller, inside if "workspace" in case else f"echo 1 >b; {inside}")
    caller.outside(outside).ok()
    before = snapshot(caller.workspace)
    refused(ctl(caller, "apply", id), "nothing was applied")
    assert snapshot(caller.workspace) == before and diff(caller, id)


def test_new_entries_beside_a_change_and_above_it_are_no_conflict(caller):
    id = change(caller, "echo 1 >dir/c")
    caller.outside("touch new dir/new").ok()
    ctl(caller, "apply", id).ok()
    assert read(caller, "dir/c") == "1\n"


def test_a_mount_in_a_deleted_tree_is_not_emptied(caller):
    disk = caller.write(caller.home / "disk/precious", "data").parent
    id = change(caller, "rm -r dir")
    caller.mount(disk, "dir/sub")
    run = ctl(caller, "apply", id)
    assert (disk / "precious").exists()
    refused(run, "dir/sub")


def test_an_edit_just_after_the_start_is_a_conflict(caller):
    for turn in range(10):
        with open(caller.write(f"file{turn}"), "w") as file:
            sbx = caller.start("sbx-run", *COW, "--result", "../result", "sh", "-c",
                               f"echo; read go; echo inside >file{turn}", stdin=subprocess.PIPE)
            sbx.stdout.readline()
            file.write("host")
        sbx.communicate("\n")
        refused(ctl(caller, "apply", json.loads(read(caller, "../result"))["id"]), "host")


def test_the_hosts_other_edits_are_no_conflict(caller):
    id = change(caller, "echo 1 >a; touch dir/sub/new; rm dir/c")
    caller.outside("echo host >b; touch unrelated dir/unrelated; echo host >dir/sub/d").ok()
    ctl(caller, "apply", id).ok()
    assert caller.outside("cat a b dir/sub/d; ls dir").ok() == "1\nhost\nhost\nsub\nunrelated"


def test_its_own_steps_are_no_conflict(caller):
    caller.outside("ln -f a b").ok()
    id = change(caller, "echo 1 >a; echo 2 >b")
    ctl(caller, "apply", id, "a").ok()
    ctl(caller, "apply", id).ok()
    assert read(caller, "a") + read(caller, "b") == "1\n2\n"


def test_no_link_is_followed(caller):
    outside = caller.write(caller.home / "outside/c", "canary").parent
    caller.outside(f"ln -s {outside} out; ln -s {outside}/c file; ln {outside}/c hard").ok()
    before = snapshot(outside)
    id = change(caller, f"rm -r out file dir; mkdir out; echo 1 | tee out/c file hard;"
                        f"ln -s {outside} dir")
    assert "canary" not in ctl(caller, "diff", "--patch", id).ok().replace("-canary", "", 1)
    ctl(caller, "apply", id).ok()
    assert snapshot(outside) == before and os.readlink(caller.workspace / "dir") == str(outside)
    assert read(caller, "out/c") == read(caller, "file") == read(caller, "hard") == "1\n"


@pytest.mark.callers("root", "user", "ranged")
def test_odd_files_and_modes(caller):
    id = change(caller, """
        touch setid; chmod 6755 setid || chmod 755 setid; mkfifo fifo; ln a hard
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
        mkdir -p shut/in; echo 1 >shut/in/f; chmod 0 shut/in/f shut/in; chmod 500 shut
        truncate -s 64M sparse; touch -d @1000000000 setid""")
    ctl(caller, "apply", id).ok()
    assert caller.outside("stat -c %A setid fifo shut shut/in").ok().split() == [
        "-rwxr-xr-x", "prw-r--r--", "dr-x------", "d---------"]
    assert caller.outside("stat -c %Y setid; stat -c %b sparse").ok() == "1000000000\n0"
    assert read(caller, "shut/in/f") == "1\n" and read(caller, "hard") == "a\n"
    assert not (caller.workspace / "socket").exists() and not images.stored(caller, "sandboxes")


def test_what_git_would_run_is_left_out_unless_named(caller):
    caller.outside("git init -q; git config user.name a; git config user.email a@b").ok()
    id = change(caller, """
        git add .; git commit -qm inside; git config alias.x y; touch .git/hooks/pre-commit
        git init -q --template= dir; git -C dir config a.b c
        echo 'gitdir: ../dir/.git' >spare/.git""")
    assert ctl(caller, "diff", "--patch", id).ok() == ""
    assert "name it" in ctl(caller, "apply", id, ".git").ok()
    left = json.loads(ctl(caller, "apply", "--json", id).ok())["left"]
    assert left == [".git/config", ".git/hooks/pre-commit", "dir/.git/config", "spare/.git"]
    assert caller.outside("git log --format=%s").ok() == "inside"
    assert "alias" not in read(caller, ".git/config")
    ctl(caller, "apply", id, ".git/config", ".git/hooks").ok()
    assert "alias" in read(caller, ".git/config") and list(diff(caller, id)) == left[2:]


def test_a_hidden_file_survives_its_folder_being_replaced(caller):
    id = change(caller, "rm -rf dir || true; mv dir moved || true; touch new", "--hide", "dir/c")
    ctl(caller, "apply", id).ok()
    assert read(caller, "dir/c") == "dir/c\n"


def test_a_tree_too_deep_can_still_be_discarded(caller):
    id = change(caller, "python3 -c 'import os\nfor _ in range(600): os.mkdir(\"d\"); "
                        "os.chdir(\"d\")'")
    refused(ctl(caller, "apply", id), "deep")
    ctl(caller, "discard", id).ok()
    assert images.stored(caller, "sandboxes") == [] and not (caller.workspace / "d").exists()


def test_the_policy_file_is_not_changed_unasked(caller):
    caller.write("policy.yaml", "strict: true\n")
    id = change(caller, "echo 'strict: false' >policy.yaml || true; touch new", "-p", "policy.yaml")
    ctl(caller, "apply", id).ok()
    assert read(caller, "policy.yaml") == "strict: true\n" and read(caller, "new") == ""


@pytest.mark.callers("root")
def test_after_a_failure_it_finishes_the_job(caller):
    id = change(caller, "echo 1 | tee a dir/c spare/c; rm b; mkdir b")
    caller.run("chattr", "+i", "dir").ok()
    run = ctl(caller, "apply", id)
    caller.run("chattr", "-i", "dir").ok()
    refused(run, "dir/c", "apply again")
    ctl(caller, "apply", id).ok()
    assert caller.outside("cat a dir/c spare/c; stat -c %a b").ok() == "1\n1\n1\n755"
