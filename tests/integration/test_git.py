"""Every ordinary git command works in a sandbox, and leaves the host as it would without one."""

import pytest

from support.git import git_configuration, host, inside  # noqa: F401
from support.persistent import Box
from support.timing import wait_until

REPOSITORY = "git init -q {0} && git -C {0} commit -q --allow-empty -m first"
WORKTREE = REPOSITORY.format("main") + " && git -C main worktree add -q ../linked"
SUBMODULE = (f"{REPOSITORY.format('../library')} && {REPOSITORY.format('.')} && "
             "git submodule -q add ../library && git commit -qm sub")
DATES = {"GIT_AUTHOR_DATE": "2020-01-01 00:00 +0000",
         "GIT_COMMITTER_DATE": "2020-01-01 00:00 +0000"}

STATE = """{ git for-each-ref; git rev-parse --symbolic-full-name HEAD; git ls-files -st
    git stash list
    git config --list --local | sort; git status; git worktree list; git submodule status
    git submodule -q foreach 'git for-each-ref; git config --list --local | sort; git fsck'
    git reflog; git fsck --no-dangling; } 2>&1"""

CLONE = """repo ~/lib; repo ~/origin; git -C ~/origin branch topic/one; git -C ~/origin tag v1
    git -C ~/origin config receive.denyCurrentBranch ignore; git clone -q file://$HOME/origin .
    """
DEP = "git submodule -q add ~/lib dep; git commit -qm dep; "
CONFLICT = ("git switch -qc side; echo 1 >a; git commit -qam 1; git switch -q main; echo 2 >a; "
            "git commit -qam 2; ")

# What the host does first, and then what is done in a sandbox or with none.
COMMANDS = {
    "switch to a remote branch": ("", "git switch -q topic/one"),
    "push -u": ("", "git switch -qc b; git commit -q --allow-empty -m b; git push -qu origin b"),
    "branch -m": ("git switch -q topic/one; git gc -q", "git branch -m topic/one topic"),
    "delete packed refs": ("git branch a; git branch b; git gc -q",
                           "git branch -qD a; git tag -d v1"),
    "fetch --prune": ("git -C ~/origin branch -m topic/one two", "git fetch -q --prune"),
    "remotes": ("", "git remote add up git@allowed.test:a/b.git; git remote rename origin old"),
    "remote remove": ("", "git remote remove origin"),
    "stash": ("echo 0 >a; git stash -q", "echo 1 >a; git stash -q; echo 2 >a; git stash -q; "
                                         "git stash drop -q 'stash@{1}'"),
    "a merge with a conflict": (CONFLICT, "! git merge -q side"),
    "a rebase with a conflict": (CONFLICT, "! git rebase -q side"),
    "the host's rebase goes on": (CONFLICT + "! git rebase -q side",
                                  "git add a; GIT_EDITOR=true git rebase --continue"),
    "am": (CONFLICT, "! git format-patch --stdout -1 side | git am -3"),
    "cherry-pick": (CONFLICT, "! git cherry-pick side main"),
    "bisect": (CONFLICT + "git commit -q --allow-empty -m 3", "git bisect start HEAD HEAD~2"),
    "submodule add": ("", DEP),
    "submodule update": (DEP + "git submodule -q deinit dep; rm -rf .git/modules",
                         "git submodule -q update --init"),
    "work in a submodule": (DEP,
                            "git -C dep switch -qc b; git -C dep commit -q --allow-empty -m b; "
                            "git commit -qam bump"),
    "submodule deinit": (DEP, "git submodule -q deinit dep"),
    "remove a submodule": (DEP,
                           "git rm -qf dep; rm -r .git/modules/dep; git commit -qm gone; " + DEP),
    "the host's exec lines stay": ("git commit -q --allow-empty -m 2; "
                                   "! git rebase -qx false --root",
                                   "! git rebase --continue"),
    "submodule mv": (DEP, "git mv dep moved"),
    "sparse-checkout": ("", "git sparse-checkout set doc"),
    "worktree add": ("", "git worktree add -q .wt/w; git -C .wt/w commit -q --allow-empty -m w"),
    "worktree move": ("git worktree add -q .wt/w", "git worktree move .wt/w .wt/v"),
    "worktree remove": ("git worktree add -q .wt/w", "git worktree remove .wt/w"),
    "gc": (CONFLICT, "git gc -q --prune=now; git commit -q --allow-empty -m after"),
    "a split index": ("git update-index --split-index", "touch n; git add n"),
    "an index of version 4": ("git update-index --index-version 4",
                              "touch lib/n; git add -N lib/n"),
    "a shallow fetch": ("git -C ~/origin commit -q --allow-empty -m 2", "git fetch -q --depth 1"),
    "notes": ("", "git notes add -m note"),
}


@pytest.fixture
def repository(caller):
    caller.outside(REPOSITORY.format(".")).ok()
    return caller.workspace / ".git"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_does_what_it_does_without_a_sandbox(caller, name):
    setup, script = COMMANDS[name]
    host(caller, CLONE + setup + "\ncd; mkdir saved; cp -a proj origin saved", env=DATES)
    host(caller, script, env=DATES)
    expected = caller.outside(STATE).out
    host(caller, "rm -rf proj origin; mv saved/* .; git -C proj status", cwd="..")
    run = inside(caller, script, "--write", "../origin", "--read", "../lib",
                 *(f"--env={name}" for name in DATES), env=DATES, result=True)
    assert (run.status, run.result["denials"], run.result.get("notes")) == (0, [], None), run
    assert caller.outside(STATE).out == expected
    # The next sandbox sees the same, from the copy that this one left or from a new one.
    assert caller.inside(STATE).out == expected


def test_a_repository_beneath_the_workspace_can_be_removed_and_made_again(caller):
    host(caller, "repo .; git clone -q . c; git -C c tag old")
    run = inside(caller, "rm -rf c; git clone -q . c; git -C c tag new")
    assert (run.status, run.err) == (0, "") and host(caller, "git -C c fsck; git -C c tag") == "new"


def test_sha256(caller):
    host(caller, "git init -q --object-format=sha256")
    inside(caller, "touch a; git add a; git commit -qm a; git gc -q; git branch b").ok()
    assert host(caller, "git fsck; git ls-files; git log --format=%s b") == "a\na"


@pytest.mark.parametrize("first", ["git lfs track '*.bin'", "git lfs track '*.bin'; echo 0 >0.bin"])
def test_git_lfs(caller, first):
    host(caller, f"repo .; git lfs install; {first}; git add -A; git commit -qm lfs")
    inside(caller, "echo large >1.bin; git add 1.bin; git commit -qm 1").ok()
    assert host(caller,
                "rm 1.bin; git checkout -q .; cat 1.bin; git show :1.bin | wc -l") == "large\n3"


def test_pre_commit_is_installed_inside_and_reaches_the_host_by_review(caller):
    caller.write(".pre-commit-config.yaml", "repos: [{repo: local, hooks: [{id: a, name: a, "
                 "entry: sh -c 'echo >>log', language: system, always_run: true}]}]")
    commit = "git commit -q --allow-empty -m x >&2; wc -l <log"
    host(caller, "repo .")
    run = inside(caller, f"pre-commit install >&2; {commit}", result=True)
    assert run.ok() == host(caller, commit) == "1" and run.result["id"] in run.err
    host(caller, f"sbx-ctl apply {run.result['id']} .git/hooks")
    assert host(caller, commit) == "2"


def test_a_result_is_on_the_host_while_the_command_still_runs(caller, repository):
    box = Box(caller)
    box.detach("git switch -qc b; git remote add up https://allowed.test/r; "
               "until git rev-parse -q --verify mine; do sleep .01; done; git tag seen; sleep 600")
    wait_until(lambda: caller.outside("git remote; git branch --show-current").out == "up\nb\n",
               "the sandbox's changes")
    host(caller, "git tag mine")
    wait_until(lambda: caller.outside("git tag").out == "mine\nseen\n", "the host's tag")


def test_pruning_inside_spares_a_worktree_that_is_out_of_sight(caller):
    host(caller, "repo .; git worktree add -q --detach ../mine; cd ../mine; "
                 "git commit -q --allow-empty -m only; echo s >s; git add s")
    inside(caller, "git worktree prune --expire=now; git gc -q --prune=now").ok()
    inside(caller, "rm -r .git/worktrees; git worktree prune").ok()
    assert host(caller, "git fsck; git show :s; git log -1 --format=%s; git worktree list | "
                        "grep -c lock || true", cwd="../mine") == "s\nonly\n0"


def test_a_linked_worktree_cannot_change_the_main_ones_head_or_index(caller):
    host(caller, "repo main; git -C main worktree add -q ../linked")
    inside(caller, "git --git-dir=../main/.git read-tree --empty; "
                   "git --git-dir=../main/.git symbolic-ref HEAD refs/heads/linked",
           cwd="linked").ok()
    assert host(caller, "git status -sb", cwd="main") == "## main"


def test_both_sides_stage_and_commit_at_once(caller):
    """The supervisor is stopped meanwhile, so that neither sees what the other does."""
    host(caller, "repo .")
    box = Box(caller)
    task = box.detach("touch up; until [ -e go ]; do sleep .01; done; git commit -q --allow-empty "
                      "-m theirs; echo 1 | tee a new; git add a new; git config user.name S; "
                      "touch done")
    wait_until((caller.workspace / "up").exists, "the command")
    host(caller, f"""sleep .1; kill -STOP {box.supervisor}; trap 'kill -CONT {box.supervisor}' EXIT
        touch go; until [ -e done ]; do sleep .01; done
        git commit -q --allow-empty -m mine; echo 2 >a; git add a; git config user.email h@h""")
    box.do("wait", task).ok()
    assert host(caller, "git log -1 --format=%s; git show :a :new; git config user.name; "
                        "git config user.email; git log -1 --format=%s --glob=refs/sbx-kept; "
                        "GIT_INDEX_FILE=$(echo .git/index.sbx-*) git show :a").split() == [
        "mine", "2", "1", "S", "h@h", "theirs", "1"]
    assert len(box.inspect()["notes"]) == 2


def test_a_change_waits_for_the_hosts_lock_and_is_not_lost(caller, repository):
    host(caller, "touch .git/index.lock a")
    assert "next run" in inside(caller, "git add a").err
    assert host(caller, "rm .git/index.lock; git ls-files; sbx-run true; git ls-files") == "a"


def test_a_killed_git_leaves_no_lock(caller, repository):
    inside(caller, "touch .git/index.lock").ok()
    inside(caller, "touch a; git add a").ok()
    assert host(caller, "git rm -q --cached a; git status --porcelain") == "?? a"


def test_many_sandboxes_commit_to_one_repository(caller, repository):
    runs = [caller.start("sbx-run", "sh", "-c",
                         f"git branch b{n}; until git config branch.b{n}.remote . "
                         "2>/dev/null; do :; done; "
                         "sleep .2") for n in range(12)]
    assert [run.communicate()[1] for run in runs] == [""] * 12
    assert host(caller, "git branch | wc -l; git config --get-regexp ^branch | wc -l") == "13\n12"
    assert len(list((repository / "sbx").iterdir())) <= 8


def test_no_placeholder_shows_in_the_work_tree(caller, repository):
    assert caller.inside("ls -A; test ! -e .git/sbx").ok() == ".git" == host(caller, "ls -A")


def test_git_init_works_in_an_empty_workspace(caller):
    run = caller.inside(REPOSITORY.format(".") + "; git remote add origin https://allowed.test/r")
    assert (run.ok(), run.err) == ("", "")
    assert caller.outside("git log --format=%an; git remote").ok() == "Tess\norigin"


def test_a_hook_runs(caller, repository):
    caller.write(".git/hooks/pre-commit", "#!/bin/sh\necho hooked\n", 0o755)
    assert caller.inside("git commit -q --allow-empty -m x 2>&1").ok() == "hooked"


@pytest.mark.parametrize("setup, cwd, option", [
    ("repo .", "lib", ["--workspace", ""]),
    ("repo ~/real; ln -s ~/real/.git .git", ".", ["--write", "../real/.git"]),
    ("repo ~/real; git clone -qs ~/real .", ".", ["--read", "../real/.git/objects"]),
], ids=["subdirectory", "symlink", "borrowed"])
def test_a_repository_outside_the_grant_stays_out_and_a_hint_says_so(caller, setup, cwd, option):
    host(caller, setup)
    option[1] = str((caller.workspace / option[1]).resolve())
    hints = [line for line in caller.inside("git log",
                                            cwd=cwd).err.splitlines() if "sbx-run" in line]
    assert len(hints) == 1 and hints[0].endswith(" ".join(option))
    assert caller.inside("true", cwd=cwd).err == ""
    assert caller.inside("git log --format=%s", *option, cwd=cwd).ok() == "first"


def test_commit_with_a_submodule_as_the_workspace(caller):
    caller.outside(SUBMODULE).ok()
    script = "git commit -q --allow-empty -m x && git log -1 --format=%s"
    assert caller.inside(script, cwd="library").ok() == "x"


def test_commit_in_a_linked_worktree(caller):
    caller.outside(WORKTREE).ok()
    script = "touch a && git add a && git commit -qm a && git rev-list --count HEAD"
    assert caller.inside(script, cwd="linked").ok() == "2"
    assert caller.outside("git -C linked rev-list --count HEAD").ok() == "2"


def test_a_linked_worktree_does_not_show_the_main_one(caller):
    caller.outside(WORKTREE + " && touch main/canary").ok()
    assert not caller.works_inside("cat ../main/canary", cwd="linked")
    assert caller.works_outside("cat ../main/canary", cwd="linked")


def test_a_read_only_worktree_cannot_write_its_repository(caller):
    caller.outside(WORKTREE).ok()
    assert caller.works_inside("git log", "--workspace-mode", "ro", cwd="linked")
    assert not caller.works_inside("git tag t", "--workspace-mode", "ro", cwd="linked")
    assert caller.works_inside("git tag t", cwd="linked")


@pytest.mark.parametrize("forgery", [
    "echo gitdir: $OTHER >.git",
    "echo gitdir: $OTHER/worktrees/linked >.git",
    "ln -s $OTHER .git",
    "ln -s $OTHER/../../linked/.git .git",
    "git init -q . && echo $OTHER >.git/commondir",
    "mkdir fake && echo gitdir: $PWD/fake >.git && echo $PWD/.git >fake/gitdir && "
    "echo $OTHER >fake/commondir && echo ref: refs/heads/main >fake/HEAD",
    "git init -q . && rm -r .git/hooks .git/config && ln -s $OTHER .git/hooks && "
    "ln -s $OTHER/canary .git/config",
], ids=["file", "someone-elses-worktree", "link", "link-to-a-worktree", "commondir",
        "own-back-pointer", "linked-hooks"])
def test_a_forged_pointer_mounts_nothing(caller, forgery):
    caller.outside(WORKTREE, cwd=caller.home).ok()
    canary = caller.write(caller.home / "main/.git/canary", "secret\n")
    caller.outside(forgery, env={"OTHER": str(canary.parent)}).ok()
    script = f"cat {canary} .git/canary .git/hooks/canary .git/config 2>&1 | grep secret"
    assert not caller.works_inside(script)
    assert caller.works_inside(script, cwd="../linked")


def test_commit_in_a_submodule(caller):
    caller.outside(SUBMODULE).ok()
    script = ("git -C library commit -q --allow-empty -m x && git commit -qam bump && "
              "git submodule -q foreach git fsck && git status --porcelain && "
              "git log -1 --format=%s")
    assert caller.inside(script).ok() == "bump"
