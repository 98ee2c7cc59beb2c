"""`diff` and `apply` while the host is at work: nothing of either side is undone or lost."""

import json
import os
import random
import subprocess
import time

import pytest

from support.changes import COW, change, ctl, diff, snapshot
from support.git import git_configuration, host  # noqa: F401
from support.persistent import Box, listed, refused
from support.timing import wait_until

COMMIT = "echo {0} >>{1}; git commit -qm {0} {1}"
ENDS = "sed -n '1p;$p' a"


@pytest.fixture(autouse=True)
def repository(caller, git_configuration):  # noqa: F811
    host(caller,
         "repo .; seq 9 >loose; git branch old; echo loose >.gitignore; sleep .02; git status")


def both(caller, theirs, ours, during):
    """The host acts after the run; or in it, before the supervisor has seen the change."""
    if not during:
        id = change(caller, theirs)
        host(caller, ours)
        return id
    box = Box(caller, *COW)
    store = caller.home / ".local/share/sbx/sandboxes" / box.id
    wait_until((store / "index").exists, "the notes of the start")
    task = box.detach(f"echo up >up; sleep .2; (set -e; {theirs}); rm up")
    wait_until((store / "changes/up").exists, "the command")
    supervisor = box.supervisor
    if "git" in theirs or "sed" in theirs:
        # Its renames wait for the supervisor.
        box.do("wait", task).ok()
        host(caller, ours)
    else:
        host(caller, f"kill -STOP {supervisor}; trap 'kill -CONT {supervisor}' EXIT; "
                     f"while [ -e {store}/changes/up ]; do sleep .01; done; {ours}")
    return box.id


# The sandbox's edit, the host's, a question and its answer.
HARMLESS = {
    "other lines": ("echo theirs >>a", "sed -i 1imine a", ENDS, "mine theirs"),
    "the same edit": ("echo 31 >>a", "echo 31 >>a", ENDS, "1 31"),
    "a touch": ("echo theirs >>a", "touch a", ENDS, "1 theirs"),
    "a touch, and a deletion": ("rm a", "touch a", "ls", "lib loose"),
    "an edit that is taken back": ("echo theirs >>a", "echo 0 >a; git checkout -q a", ENDS,
                                   "1 theirs"),
    "the sandbox only touches it": ("touch a new", "sed -i 1imine a", ENDS, "mine 30"),
    "a mode": ("echo theirs >>a", "chmod +x a", f"{ENDS}; stat -c %a a", "1 theirs 755"),
    "a swap file": ("touch lib/new", "touch lib/.x.swp; rm lib/.x.swp", "ls lib", "new x"),
    "a new file beside": ("touch lib/new; echo y >lib/x", "touch b lib/b", "ls lib; cat lib/x",
                          "b new x y"),
    "git status": (COMMIT.format("theirs", "a"), "touch lib/x; git status",
                   "git status -s; " + ENDS, "1 theirs"),
    "both stage": ("echo 1 >>a; git add a", "echo 1 >>lib/x; git add lib", "git status -s",
                   "M a M lib/x"),
    "the host's gc": (COMMIT.format("theirs", "a") + "; git branch -qD old", "git gc -q",
                      "git log --format=%s%D", "theirsHEAD -> main first"),
    "the sandbox's gc": ("git gc -q; git tag t", COMMIT.format("mine", "a"),
                         "git fsck; git log --format=%s; git tag", "mine first t"),
    "both set a key": ("git config user.name S", "git config a.b c",
                       "git config user.name; git config a.b", "S c"),
}

HARMFUL = {
    "the same line": ("echo theirs >>a", "echo mine >>a"),
    "an edit, and a deletion": ("rm a", "echo mine >>a"),
    "the host deletes it": ("echo theirs >>a", "rm a"),
    "or one that is not tracked": ("echo theirs >>loose", "rm loose"),
    "two modes": ("chmod +x a", "chmod 600 a"),
    "both commit": (COMMIT.format("theirs", "a"), COMMIT.format("mine", "lib/x")),
    "and both pack": (COMMIT.format("theirs", "a") + "; git gc -q",
                      COMMIT.format("mine", "lib/x") + "; git gc -q"),
    "the host renames the branch": (COMMIT.format("theirs", "a"), "git gc -q; git branch -m trunk"),
    "both set one key": ("git config user.name S; git config a.b c", "git config user.name H"),
}


@pytest.mark.parametrize("during", [False, True], ids=["after", "during"])
@pytest.mark.parametrize("case", HARMLESS)
def test_a_harmless_edit_does_not_stop_it(caller, case, during):
    theirs, ours, question, answer = HARMLESS[case]
    ctl(caller, "apply", both(caller, theirs, ours, during)).ok()
    assert host(caller, question).replace("?? .gitignore", "").split() == answer.split()


@pytest.mark.parametrize("during", [False, True], ids=["after", "during"])
@pytest.mark.parametrize("case", HARMFUL)
def test_a_harmful_one_does(caller, case, during):
    id = both(caller, *HARMFUL[case], during)
    before = snapshot(caller.workspace)
    refused(ctl(caller, "apply", id, *[".git/config"] * ("key" in case)), "nothing was applied")
    assert snapshot(caller.workspace) == before and "conflict" in ctl(caller, "diff", id).ok()


@pytest.mark.parametrize("during", [False, True], ids=["after", "during"])
@pytest.mark.parametrize("theirs, ours, ends", [
    ("echo theirs >>a", "git checkout -q a", "1\ntheirs"), ("sed -i 1d a", "touch a", "1\n30")])
def test_a_file_that_was_dirty_at_the_start_is_its_own_base(caller, theirs, ours, ends, during):
    host(caller, "sed -i 1idirty a")
    ctl(caller, "apply", both(caller, theirs, ours, during)).ok()
    assert host(caller, ENDS) == ends


@pytest.mark.parametrize("ours", ["sed -i 1imine a", "echo mine >>a", "echo mine >lib/new"])
def test_the_patch_never_undoes_the_hosts_edit(caller, ours):
    id = both(caller, "echo theirs >>a; rm -r lib", ours, False)
    patch = ctl(caller, "diff", "--patch", id).ok()
    assert "+theirs" in patch and "-mine" not in patch


def test_force_takes_the_sandboxs_version_of_named_paths(caller):
    id = both(caller, "echo theirs | tee a lib/x", "echo mine | tee a lib/x", False)
    refused(ctl(caller, "apply", "--force", id), "paths")
    ctl(caller, "apply", "--force", id, "lib").ok()
    assert host(caller, "cat a lib/x") == "mine\ntheirs" and diff(caller, id) == {"a": "modified"}


def test_two_at_once_take_turns(caller):
    for turn in range(5):
        ids = [change(caller, f"sed -i '{line}s/$/ {turn}/' a") for line in (1, 30)]
        runs = [caller.start("sbx-ctl", "apply", id) for id in ids]
        assert [(run.wait(), run.stderr.read()) for run in runs] == [(0, "")] * 2
    assert host(caller, ENDS) == "1 0 1 2 3 4\n30 0 1 2 3 4"


def test_some_paths_of_a_sandbox_that_goes_on(caller):
    box = Box(caller, *COW)
    box.sh("echo 1 >>a; rm lib/x; ln -s a link; git branch b").ok()
    box.do("apply", ".").ok()
    host(caller, "sed -i 1imine a; git checkout -q lib; rm link; git branch -qD b")
    assert diff(caller, box.id) == {}
    box.sh("echo 2 >>a").ok()
    box.do("apply").ok()
    assert host(caller, f"{ENDS}; ls lib; git branch --list b; test ! -L link") == "mine\n2\nx"


def test_deleting_a_repository_must_be_named(caller):
    id = change(caller, "rm -rf .git; git init -q; git add -A; git commit -qm again")
    assert "protected" in ctl(caller, "diff", id).ok()
    ctl(caller, "apply", id).ok()
    assert host(caller, "git log --format=%s old main") == "first"
    ctl(caller, "apply", id, ".git").ok()
    assert host(caller, "git log --all --format=%s") == "again"


def test_hooks_that_the_host_has_set_up_since_are_protected_too(caller):
    id = both(caller, "mkdir h; touch h/pre-commit new", "git config core.hooksPath h", False)
    assert json.loads(ctl(caller, "apply", "--json", id).ok())["left"] == ["h", "h/pre-commit"]


def test_a_worktree_that_the_sandbox_cannot_see_is_not_pruned(caller):
    host(caller, "git worktree add -q --detach ../mine; echo s >../mine/s; git -C ../mine add s")
    ctl(caller, "apply", change(caller, "git worktree prune; git gc -q --prune=now")).ok()
    assert host(caller, "git fsck; git show :s", cwd="../mine") == "s"


@pytest.mark.parametrize("theirs, ours, built", [
    ("echo bad >in; make -s; sleep .02; git checkout -q in", "true", "good"),
    ("echo new >in", "sleep .02; rm out; make -s", "new"),
])
def test_make_rebuilds_what_it_must(caller, theirs, ours, built):
    host(caller, "printf 'out: in\\n\\t@cp in out\\n' >Makefile; echo good >in; git add in; "
         "make -s; sleep .02")
    ctl(caller, "apply", both(caller, theirs, ours, False)).ok()
    assert host(caller, "make -s; cat out") == built


@pytest.mark.parametrize("edit", ["echo 1 >>a", "sed -i 1d a"])
def test_attributes_and_acls_survive(caller, edit):
    facts = "getfacl -n a lib/x; python3 -c 'import os; print(os.getxattr(\"a\", \"user.tag\"))'"
    host(caller, "chmod 600 a; setfacl -m u:4000:rw a; setfacl -m d:u:4000:rwx lib; "
                 "python3 -c 'import os; os.setxattr(\"a\", \"user.tag\", b\"kept\")'")
    before = host(caller, facts)
    ctl(caller, "apply", change(caller, f"{edit} 2>/dev/null; echo y >lib/x; touch -d @1 a")).ok()
    assert host(caller, facts) == before and host(caller, "stat -c %Y a") == "1"


def test_a_full_disk_leaves_no_temporary_file_and_can_be_recovered_from(caller):
    caller.mkdir("small")
    caller.mount("tmpfs", "small", "tmpfs")
    subprocess.run(["mount", "-o", "remount,size=1M", caller.workspace / "small"], check=True)
    host(caller, "head -c 700K /dev/zero >small/ballast")
    id = change(caller, "touch a z; head -c 600K /dev/urandom >large", "-w", "small")
    refused(ctl(caller, "apply", id), "space", "apply again")
    assert host(caller, "rm small/ballast; ls -A small") == "a"
    ctl(caller, "apply", id).ok()
    assert host(caller, "ls -A small; wc -c <small/large").split() == ["a", "large", "z", "614400"]


def test_many_hard_links_stay_links(caller):
    id = change(caller, "mkdir d e; cd d; seq 3000 | xargs touch; ln * ../e")
    ctl(caller, "apply", id).ok()
    assert host(caller, "find d e -type f -links 2 | wc -l") == "6000"


def test_diff_takes_paths_counts_lines_and_folds_what_git_ignores(caller):
    host(caller, "printf 'build\\nlib\\n' >.gitignore")
    id = change(caller,
                "echo src >>.gitignore; mkdir -p build/deep src; touch build/{1,deep/2} src/s; "
                "sed -i '1d;2s/$/x/' a; echo y >lib/x; git tag t")
    assert ctl(caller, "diff", id).ok().splitlines() == [
        "modified .gitignore", "modified a",
        "ignored  build/ (4 added or changed, 0 deleted; name it to list them)",
        "modified lib/x", "added    src/", "added    src/s",
        "git      .git/ (1 added or changed, 0 deleted; name it to list them)"]
    assert ctl(caller, "diff", id, "build/deep").ok().split() == [
        "added", "build/deep/", "added", "build/deep/2"]
    assert ctl(caller, "diff", "--stat", id, "a", "lib").ok().split() == (
        "+1 -2 a +1 -1 lib/x +2 -3 in 2 files".split())
    refused(ctl(caller, "diff", id, "absent"), "absent has no changes")


@pytest.mark.parametrize("seed", range(20 if os.environ.get("SBX_TEST_ALL") else 3))
def test_random_edits_before_and_during_it_are_all_kept(caller, seed):
    """The sandbox edits a file's first line, and the host appends: every pair can be merged."""
    chance, names = random.Random(seed), [f"d{n % 7}/f{n}" for n in range(400)]
    for name in names:
        caller.write(name, "a\nb\nc\n")
    time.sleep(0.02)
    theirs, ours = chance.sample(names, 300), {name: 0 for name in names}
    id = change(caller, f"sed -i 1cS {' '.join(theirs)}; touch d{{0..6}}/new")

    def edit():
        name = chance.choice(names)
        with open(caller.workspace / name, "a") as file:
            file.write("H\n")
        ours[name] += 1

    for _ in range(50):
        edit()
    run = caller.start("sbx-ctl", "apply", id)
    while run.poll() is None:
        edit()
        time.sleep(chance.random() / 2000)
    if run.returncode:
        assert "during the apply" in run.stderr.read()
        ctl(caller, "apply", id).ok()
    for name in names:
        assert (caller.workspace / name).read_text() == (
            f"{'S' if name in theirs else 'a'}\nb\nc\n" + "H\n" * ours[name]), name
    assert listed(caller) == [] and host(caller, "ls -A d? | grep -v ^f | grep -c '^[.n]'") == "7"
