"""Copy-on-write workspaces: what is kept, how it is shown, and the traps of an overlay."""

import json
import os
import pty
import signal

import pytest

from support import images, machine
from support.changes import COW, change, ctl, diff, snapshot
from support.persistent import Box, is_alive, listed, refused, state_folder
from support.timing import wait_until

pytestmark = pytest.mark.callers("root", "user", "ranged")

TREE = r"""
mkdir -p gone/deep swapped/sub to-file; seq 20 >text; printf '\0\1' >binary; ln -s text link
for f in gone/deep/f swapped/old swapped/sub/same to-file/f to-folder to-link mode same removed
do echo $f >$f; done
"""
EDITS = r"""
sed -i s/7/seven/ text; printf '\0\2' >binary; ln -sfn binary link; chmod 755 mode; touch same
rm -r gone removed swapped to-file to-folder; ln -sf text to-link; : >empty; printf x >to-file
mkdir -p swapped/sub to-folder; echo swapped/sub/same >swapped/sub/same; echo 1 >to-folder/f
for f in 'a b' $'new\nline' $'\xff' '"q\' -n é $'\e[2J'; do printf '\e]0;x\a\r\n' >./"$f"; done
"""


def kept(caller):
    return [each["id"] for each in listed(caller) if each["state"] == "changes"]


def test_the_folder_is_untouched_until_apply(caller):
    caller.outside(TREE).ok()
    before = snapshot(caller.workspace)
    run = caller.inside(EDITS, *COW, result=True)
    assert run.ok() == "" and f"sbx-ctl diff {run.result['id']}" in run.err
    assert snapshot(caller.workspace) == before and kept(caller) == [run.result["id"]]
    ctl(caller, "discard", run.result["id"][:8]).ok()
    assert snapshot(caller.workspace) == before and images.stored(caller, "sandboxes") == []
    refused(ctl(caller, "diff", run.result["id"]), "no changes")


def test_a_run_that_changes_nothing_keeps_nothing(caller):
    caller.write("file", "text")
    run = caller.sbx(*COW, "cat", "file")
    assert (run.ok(), run.err, images.stored(caller, "sandboxes")) == ("text", "", [])
    refused(Box(caller).do("diff"), "--workspace-mode cow")


@pytest.mark.parametrize("end", ["kill", "expiry", "crash", "reboot"])
@pytest.mark.callers("root", "user")
def test_changes_outlive(caller, end):
    box = Box(caller, *COW, "--name", "work")
    box.sh("echo kept >file").ok()
    supervisor = box.supervisor
    if end == "kill":
        box.do("kill").ok()
    elif end == "expiry":
        box.do("update", "--set", "limits.lifetime=50ms")
    else:
        os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not is_alive(supervisor), "the supervisor to end")
    if end == "reboot":
        machine.remove_tree(state_folder(caller))
    caller.sbx(*COW, "true").ok()
    wait_until(lambda: kept(caller) == [box.id], "the changes to be listed")
    assert box.id in ctl(caller, "ls").ok()
    ctl(caller, "apply", "work").ok()
    assert (caller.workspace / "file").read_text() == "kept\n" and kept(caller) == []


def test_diff_covers_each_kind_of_change(caller):
    caller.outside(TREE).ok()
    id = change(caller, EDITS)
    found = diff(caller, id)
    by_kind = {kind: {path for path in found if found[path] == kind} for kind in found.values()}
    assert by_kind["modified"] == {"text", "binary", "link", "mode"}
    assert by_kind["replaced"] == {"to-file", "to-folder", "to-link"}
    assert by_kind["deleted"] == {"gone", "gone/deep", "gone/deep/f", "removed", "swapped/old",
                                  "to-file/f"}
    assert len(by_kind["added"]) == 9 and {"empty", "new\nline", "é"} < by_kind["added"]
    summary = ctl(caller, "diff", id).ok()
    assert len(summary.split("\n")) == len(found) and "mode (mode 0644 to 0755)" in summary
    assert "\x1b" not in summary + ctl(caller, "diff", "--json", id).ok()


def test_git_applies_the_patch(caller):
    caller.outside(f"{TREE}\ncp -a . ../patched; cp -a . ../direct; cd ../direct; {EDITS}").ok()
    patch = ctl(caller, "diff", "--patch", change(caller, EDITS)).ok() + "\n"
    assert "\x1b" not in patch and "+seven" in patch
    caller.run("git", "apply", cwd="../patched", input=patch).ok()
    assert snapshot(caller.home / "patched") == snapshot(caller.home / "direct")


@pytest.mark.callers("user")
def test_a_patch_on_a_terminal_spells_controls_out(caller):
    id = change(caller, r"printf 'see\e[2J\xc2\x9b\n' >file")
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        assert ctl(caller, "diff", "--patch", id, stdout=terminal).status == 0
        shown = b""
        while b"[2J" not in shown or not shown.endswith(b"\n"):
            shown += screen.read(4096)
    assert b"+see" in shown and b"\x1b" not in shown and b"\x9b" not in shown


def test_the_store_is_out_of_sight(caller):
    change(caller, "touch file")
    script = f"ls {images.store(caller)}/sandboxes/*/record.json"
    assert caller.works_outside(script)
    assert not caller.works_inside(script, *COW, "--read", caller.home)


def test_protected_paths_stay_read_only(caller):
    caller.write("guarded/file")
    flags = (*COW, "--protect", "guarded")
    assert caller.works_inside("echo >guarded/file", *COW)
    assert not caller.works_inside("echo >guarded/file || mv guarded other", *flags)


def test_a_linked_worktrees_repository_is_read_only(caller):
    commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a"
    caller.outside(f"git init -q; {commit}; git worktree add -q ../linked").ok()
    assert caller.works_inside("git log && touch file", *COW, cwd="../linked")
    assert not caller.works_inside(commit, *COW, cwd="../linked")
    assert caller.works_inside(commit, cwd="../linked")


def test_a_lower_directory_can_be_renamed(caller):
    caller.outside("mkdir -p old/sub/empty; echo text >old/sub/file; ln -s sub old/link; "
                   "chmod 555 old/sub; "
                   "touch -d @1 old/sub/file old/sub; cp -a old ../model").ok()
    id = change(caller, "touch old/new; perl -e 'rename \"old\", \"new\" or die $!'; rm new/new")
    ctl(caller, "apply", id).ok()
    assert snapshot(caller.workspace / "new") == snapshot(caller.home / "model")
    assert caller.outside("ls; stat -c %Y new/sub new/sub/file").ok() == "new\n1\n1"


def test_a_rename_that_cannot_be_done_leaves_the_directory_whole(caller):
    caller.outside("mkdir old; touch old/{a..z}").ok()
    run = caller.inside("perl -e 'rename \"old\", \"new\" or print \"no \"'; ls -A . old | wc -l",
                        *COW, "--hide", "old/m")
    assert run.ok() == "no 30"


def test_git_moves_a_directory_and_clones_the_workspace(caller):
    commit = "git -c user.name=a -c user.email=a@b commit -qm"
    caller.outside(f"mkdir lib; touch lib/x; git init -q; git add -A; {commit} first").ok()
    ctl(caller, "apply",
        change(caller, f"git mv lib src; {commit} moved; git clone -q . copy")).ok()
    assert caller.outside("git -C copy ls-files; git status --porcelain").ok() == "src/x\n?? copy/"


@pytest.mark.callers("root")
def test_a_file_of_another_group_gets_a_hint(caller):
    os.chown(caller.write("shared", mode=0o664), caller.uid, 1300)
    run = caller.inside("echo 1 >shared", *COW)
    assert run.status == 1 and "shared" in run.err.splitlines()[-1] and "chgrp" in run.err
    os.chown(caller.workspace / "shared", caller.uid, caller.gid)
    assert "chgrp" not in caller.inside("echo 1 >shared; false", *COW).err


def test_a_lower_hard_link_is_split(caller):
    caller.outside("echo old >a; ln a b").ok()
    ctl(caller, "apply", change(caller, "echo new >a")).ok()
    assert caller.outside("cat a b").ok() == "new\nold"


def test_a_mount_beneath_the_workspace(caller):
    caller.mount("none", caller.mkdir("mounted"), "tmpfs")
    caller.write("mounted/file")
    caller.sbx(*COW, "true").refused("mount beneath")
    caller.sbx(*COW, "true", cwd=caller.mkdir("plain")).ok()
    assert kept(caller) == []


@pytest.mark.callers("root", "ranged")
def test_another_users_folder_cannot_be_written(caller):
    os.chown(caller.mkdir("theirs"), 4242, 4242)
    (caller.workspace / "theirs").chmod(0o777)
    assert not caller.works_inside("touch theirs/file", *COW)
    assert caller.works_inside("touch file", *COW)


def test_an_explicit_disk_limit_is_refused_under_strict(caller):
    caller.sbx(*COW, "--disk", "8M", "true").refused("limits.disk")
    run = caller.sbx(*COW, "--disk", "8M", "--set", "strict=false", "true", result=True)
    assert run.status == 0 and run.result["unenforced"]


def test_odd_workspace_names_and_another_place(caller):
    odd = caller.mkdir("a,b:c\\d %41\udcff")
    id = change(caller, "touch /work/file", "-w", odd, "--set", "workspace.at=/work")
    assert json.loads(ctl(caller, "apply", "--json", id).ok()) == {"applied": ["file"], "left": []}
    assert (odd / "file").exists()


@pytest.mark.callers("root")
def test_root_with_another_users_workspace(caller):
    os.chown(caller.workspace, machine.USER_UID, machine.USER_GID)
    caller.home.chmod(0o755)
    for name, flags in (("mapped", []), ("named", ["--user", machine.USER_NAME])):
        ctl(caller, "apply", change(caller, f"mkdir {name}; touch {name}/f", *flags)).ok()
        assert (caller.workspace / name / "f").stat().st_uid == machine.USER_UID


def test_a_workspace_that_holds_the_store(caller):
    other = change(caller, "touch file")
    run = caller.inside("rm -rf .local; touch new", *COW, "-w", caller.home, result=True)
    if run.status == 125:
        run.refused("XDG_DATA_HOME")
    else:
        ctl(caller, "apply", run.result["id"]).ok()
    assert diff(caller, other) == {"file": "added"}


def test_a_writable_path_inside_is_the_hosts_own(caller):
    caller.mkdir("out")
    id = change(caller, "touch out/direct kept", "--write", "out")
    assert (caller.workspace / "out/direct").exists() and diff(caller, id) == {"kept": "added"}


def test_a_rename_from_a_descriptor_that_is_no_directory_just_fails(caller):
    source = ("import os\ntry: os.rename('a', 'b', dst_dir_fd=os.pipe()[0])\n"
              "except OSError as error: print(error.strerror)")
    caller.write("a")
    assert caller.sbx("--workspace-mode", "cow", "python3", "-c", source).ok() == "Not a directory"
