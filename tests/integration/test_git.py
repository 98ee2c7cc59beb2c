"""Git works in a sandbox, and what the host's git would later run cannot be changed there."""

import pytest

from support.timing import scaled, wait_until

UNPROTECTED = ("--set", "filesystem.protect=[]")
REPOSITORY = "git init -q {0} && git -C {0} commit -q --allow-empty -m first"
WORKTREE = REPOSITORY.format("main") + " && git -C main worktree add -q ../linked"
SUBMODULE = (f"{REPOSITORY.format('../library')} && {REPOSITORY.format('.')} && "
             "git -c protocol.file.allow=always submodule -q add ../library && git commit -qm sub")


@pytest.fixture(autouse=True)
def configuration(caller):
    caller.write(caller.home / ".gitconfig", "[user]\nname = Tess\nemail = t@example.test\n"
                 "[init]\ndefaultBranch = main\n[http]\nextraHeader = token secret\n")


@pytest.fixture
def repository(caller):
    caller.outside(REPOSITORY.format(".")).ok()
    return caller.workspace / ".git"


WORK = {
    "add": ("touch a && git add -A && git status --porcelain", "A  a"),
    "commit": ("git commit -q --allow-empty -m x && git log -1 --format='%an %ce'",
               "Tess t@example.test"),
    "stash": ("echo 1 >a && git stash -qu && ls && git stash pop >/dev/null && cat a", "1"),
    "branch-and-rebase": (
        "git switch -qc side && touch a && git add a && git commit -qm a && git switch -q main && "
        "touch b && git add b && git commit -qm b && git rebase -q side && git log --format=%s",
        "b\na\nfirst"),
    "collect-garbage": ("git tag t && git gc -q && git fsck && git tag", "t"),
    "clone": ("git clone -q . /tmp/copy && git -C /tmp/copy log --format=%s", "first"),
    "new-repository": ("git init -q n && git -C n config a.b c && git -C n config a.b", "c"),
    "new-worktree": ("git worktree add -q w && git -C w log --format=%s", "first"),
    "clean": ("touch a && git clean -fdx", "Removing a"),
}


@pytest.mark.parametrize("name", WORK)
def test_work(caller, repository, name):
    script, output = WORK[name]
    run = caller.inside(script, result=True)
    assert (run.ok(), run.err, run.result["denials"]) == (output, "", [])


def test_no_placeholder_shows_in_the_work_tree(caller, repository):
    before = sorted(caller.workspace.rglob("*"))
    assert caller.inside("ls -A").ok() == ".git"
    assert sorted(caller.workspace.rglob("*")) == before


def test_git_init_works_in_an_empty_workspace(caller):
    caller.inside(REPOSITORY.format(".")).ok()
    assert caller.outside("git log --format=%an").ok() == "Tess"


def test_only_the_name_and_address_come_in(caller):
    assert caller.works_outside("git config -l | grep secret")
    assert not caller.works_inside("{ git config -l; env; cat ~/.gitconfig; } | grep secre[t]")


@pytest.mark.parametrize("path", [".gitconfig", ".config/git/config"])
def test_an_awkward_name_comes_in_whole(caller, repository, path):
    (caller.home / ".gitconfig").unlink()
    caller.write(caller.home / path,
                 '[User]\n\tName = "Zoë \\"Z\\" #1" ; comment\n\temail=z@example.test\n')
    script = "git commit -q --allow-empty -m x && git log -1 --format=%an"
    assert caller.inside(script).ok() == caller.outside(script).ok() == 'Zoë "Z" #1'


def test_the_repositorys_own_name_wins(caller, repository):
    caller.outside("git config user.name Local").ok()
    script = "git commit -q --allow-empty -m x && git log -1 --format=%an"
    assert caller.inside(script).ok() == "Local"


def test_a_hook_runs(caller, repository):
    caller.write(".git/hooks/pre-commit", "#!/bin/sh\necho hooked\n", 0o755)
    assert caller.inside("git commit -q --allow-empty -m x 2>&1").ok() == "hooked"


TAMPERING = {
    "add-a-hook": "echo true >.git/hooks/pre-commit",
    "git-config": "git config core.pager true",
    "append-to-config": "echo >>.git/config",
    "replace-config": "touch c && mv c .git/config",
    "remove-config": "rm .git/config",
    "hard-link-config": "ln .git/config c && echo >>c",
    "change-the-mode-of-config": "chmod 666 .git/config",
    "move-hooks": "mv .git/hooks .git/old",
    "move-the-repository": "perl -e 'rename \".git\", \"old\" or die'",
}


@pytest.mark.parametrize("name", TAMPERING)
def test_tampering(caller, repository, name):
    config = (repository / "config").read_text()
    assert not caller.works_inside(TAMPERING[name])
    assert (repository / "config").read_text() == config
    assert caller.works_inside(TAMPERING[name], *UNPROTECTED)


def test_protecting_more_keeps_git_protected(caller, repository):
    caller.write("Makefile")
    flags = ("--set", "filesystem.protect=[Makefile]")
    assert not caller.works_inside("echo >>.git/config || echo >>Makefile", *flags)
    assert caller.works_inside("echo >>.git/config && echo >>Makefile", *UNPROTECTED)


def test_a_second_bind_of_the_workspace_is_no_way_round(caller, repository):
    for flag in (".", ".git", caller.home):
        assert not caller.works_inside("echo >>.git/config", "--write", flag)
    assert caller.works_inside("echo >>.git/config", "--write", ".", *UNPROTECTED)


def test_hooks_that_are_a_link_stay_as_they_are(caller, repository):
    caller.outside("mkdir h && rm -r .git/hooks && ln -s ../h .git/hooks").ok()
    assert caller.inside("echo ok").ok() == "ok"
    script = "mkdir -p evil && ln -sfn ../evil .git/hooks"
    caller.works_inside(script)
    assert (repository / "hooks").resolve() != caller.workspace / "evil"
    assert caller.works_inside(script, *UNPROTECTED)
    assert (repository / "hooks").resolve() == caller.workspace / "evil"


def test_hooks_that_are_a_link_cannot_be_changed_through_it(caller, repository):
    caller.outside("mkdir h && rm -r .git/hooks && ln -s ../h .git/hooks").ok()
    script = "echo true >.git/hooks/pre-commit"
    assert not caller.works_inside(script)
    assert caller.works_inside(script, *UNPROTECTED)


@pytest.mark.parametrize("path", [".git/worktrees/linked/commondir", ".git/config.worktree"])
def test_a_main_checkouts_other_control_files_are_protected(caller, path):
    caller.outside(WORKTREE + " && cd main && git config extensions.worktreeConfig true && "
                   "git config --worktree a.b c").ok()
    assert not caller.works_inside(f"echo >>{path}", cwd="main")
    assert caller.works_inside(f"echo >>{path}", *UNPROTECTED, cwd="main")


def test_commit_with_a_submodule_as_the_workspace(caller):
    caller.outside(SUBMODULE).ok()
    script = "git commit -q --allow-empty -m x && git log -1 --format=%s"
    assert caller.inside(script, cwd="library").ok() == "x"


@pytest.mark.parametrize("name, script", [
    ("commondir", "echo ../evil >.git/commondir"),
    ("commondir", "ln -s ../evil .git/commondir"),
    ("commondir", "echo ../evil >.git/commondir && chmod 555 .git"),
    ("hooks", "mkdir .git/hooks"),
    ("config", "touch .git/config"),
])
def test_a_control_file_that_appears_is_set_aside(caller, repository, name, script):
    caller.outside(f"rm -rf .git/{name}").ok()
    run = caller.inside(script, result=True)
    assert run.status == 0
    assert name not in [path.name for path in repository.iterdir()]
    [denial] = run.result["denials"]
    assert denial["kind"] == "file" and name in denial["target"]
    assert run.err.startswith("sbx-run: ") and name in run.err
    repository.chmod(0o755)
    caller.inside(script, *UNPROTECTED).ok()
    assert name in [path.name for path in repository.iterdir()]


def test_a_control_file_is_set_aside_after_a_timeout(caller, repository):
    assert caller.inside("echo x >.git/commondir && echo made; sleep 600", "--timeout",
                         str(scaled(0.5))).out == "made\n"
    assert not (repository / "commondir").exists()


def test_config_is_protected_again_after_the_host_replaces_it(caller, repository):
    writable = caller.asker("test -w .git/config")
    for value in range(3):
        inode = (repository / "config").stat().st_ino
        caller.outside(f"git config a.b {value} && test -w .git/config").ok()
        assert (repository / "config").stat().st_ino != inode
        wait_until(lambda: not writable(), "the new file to be covered")


def test_commit_in_a_linked_worktree(caller):
    caller.outside(WORKTREE).ok()
    script = "touch a && git add a && git commit -qm a && git rev-list --count HEAD"
    assert caller.inside(script, cwd="linked").ok() == "2"
    assert caller.outside("git -C linked rev-list --count HEAD").ok() == "2"


@pytest.mark.parametrize("path", [
    ".git", "../main/.git/config", "../main/.git/hooks/pre-commit",
    "../main/.git/worktrees/linked/commondir", "../main/.git/worktrees/linked/gitdir",
])
def test_a_linked_worktrees_control_files_are_protected(caller, path):
    caller.outside(WORKTREE).ok()
    assert not caller.works_inside(f"echo >>{path}", cwd="linked")
    assert caller.works_outside(f"echo >>{path}", cwd="linked")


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


@pytest.mark.parametrize("path", [
    ".git/modules/library/config", ".git/modules/library/hooks/pre-commit"])
def test_a_submodules_control_files_are_protected(caller, path):
    caller.outside(SUBMODULE).ok()
    assert not caller.works_inside(f"echo >>{path}")
    assert caller.works_inside(f"echo >>{path}", *UNPROTECTED)


@pytest.mark.parametrize("disguise, undo", [
    ("chmod 0 .git/modules", "chmod 755 .git/modules"),
    ("mv $MODULE/HEAD $MODULE/away", "mv $MODULE/away $MODULE/HEAD"),
    ("touch $MODULE/../config $MODULE/../HEAD", "true"),
], ids=["closed", "headless", "inside-a-decoy"])
def test_one_run_cannot_unprotect_a_submodule_for_the_next(caller, disguise, undo):
    caller.outside(SUBMODULE.replace("add ../library", "add ../library deps/library")).ok()
    named = "MODULE=.git/modules/deps/library; "
    caller.inside(named + disguise).ok()
    script = f"{named} {undo}; echo >>$MODULE/config && echo wrote"
    assert caller.inside(script).out == ""
    assert caller.inside(script, *UNPROTECTED).ok() == "wrote"


@pytest.mark.parametrize("setting, path", [
    ("git config includeIf.onbranch:other.path ../extra", "extra"),
    ("git config --global core.hooksPath tools", "tools/pre-commit"),
    ("git config extensions.worktreeConfig true; git config --worktree core.hooksPath tools",
     "tools/pre-commit"),
    ("git -C library config core.hooksPath tools", "library/tools/pre-commit"),
], ids=["another-branch", "global", "worktree", "submodule"])
def test_what_any_setting_names_is_protected(caller, setting, path):
    caller.outside(SUBMODULE).ok()
    caller.write(path)
    assert caller.works_inside(f"echo >>{path}")
    caller.outside(setting).ok()
    assert not caller.works_inside(f"echo >>{path}")
    caller.inside("touch library/new && git commit -q --allow-empty -m x").ok()
