"""The host's git runs nothing that a sandbox wrote. With no protection, it runs each of these."""

import pytest

from support import images
from support.changes import COW, ctl
from support.git import PRELUDE, UNPROTECTED, git_configuration, has_run, host, inside  # noqa: F401
from support.persistent import Box
from support.timing import scaled, wait_until

STATUS, COMMIT = "git status", "git commit --allow-empty -m host"
DEP = "repo .; repo ~/lib; git submodule -q add ~/lib dep; git commit -qm dep"
TWO = "repo .; git commit -q --allow-empty -m second"
EVIL = "git clone -q --bare . {0}; hook {0}/hooks/pre-receive; git commit -q --allow-empty -m x"
BARE = ("cp -r .git/HEAD .git/objects .git/refs .git/index {0}; printf '[core]\\n"
        "repositoryformatversion=0\\nbare=false\\nworktree=.\\nfsmonitor=\"%s\"\\n' \"$MONITOR\" "
        ">{0}/config")
NESTED = "repo {0}; git -C {0} config core.fsmonitor \"$MONITOR\""
BAD_PATH = """id=$(git hash-object -w h)
git update-index --add --cacheinfo "100755,$id,.gix/hooks/pre-commit"
python3 -c 'import hashlib
body = open(".git/index", "rb").read()[:-20].replace(b".gix/", b".git/")
open(".git/index", "wb").write(body + hashlib.sha1(body).digest())'"""

# The host's set-up, what the sandbox does, and what the host runs then. `@DIR` starts there.
WAYS = {
    "a hook": ("repo .", "hook .git/hooks/pre-commit", COMMIT),
    "a setting": ("repo .", 'git config core.fsmonitor "$MONITOR"', STATUS),
    "an alias": ("repo .", 'git config alias.st "!$PLANT"', "git st"),
    "an include": ("repo .",
                   'git config -f x core.fsmonitor "$MONITOR"; git config include.path ../x',
                   STATUS),
    "a worktree's own config": (
        "repo .", 'git config extensions.worktreeConfig true; '
        'git config --worktree core.fsmonitor "$MONITOR"',
        STATUS),
    "commondir": ("repo .", 'cp -r .git x; git config -f x/config core.fsmonitor "$MONITOR"; '
                            "echo ../x >.git/commondir", STATUS),
    "a helper in a URL": ("repo .; git config --global protocol.ext.allow always",
                          'git remote add origin "ext::$PLANT"', "git fetch"),
    "a remote in the tree": ("repo .", EVIL.format("e") + "; git remote add origin $PWD/e",
                             "git push origin main"),
    "a branch's remote that is a path": (
        "repo .", EVIL.format("e") + "; git config branch.main.remote e; "
                                     "git config branch.main.merge refs/heads/main", "git push"),
    "a remote that has lost its URL": (
        "repo ~/o; git clone -q ~/o .",
        EVIL.format("origin") + "; git config --unset remote.origin.url",
        "git push"),
    "a submodule's update command": (
        DEP + "; git -C dep commit -q --allow-empty -m x",
        'git config submodule.dep.update "!$PLANT #"',
        "git submodule update"),
    "exec in a "
    "rebase": (TWO, "GIT_SEQUENCE_EDITOR=\"printf 'break\\n x $PLANT\\n' >\" git rebase -qi HEAD~",
               "git rebase --continue"),
    "a merge strategy": (
        TWO, "echo 1 >a; git commit -qam third; hook git-merge-x/y; "
        "GIT_SEQUENCE_EDITOR='sed -i 1cbreak' "
             "git rebase -qi HEAD~2; echo x/y >.git/rebase-merge/strategy",
        "git rebase --continue"),
    "a path in the index": ("repo .", "hook h; " + BAD_PATH, f"git checkout-index -af; {COMMIT}"),
    "a symlink for a reflog": (
        "repo .; touch ~/.profile", "ln -sf ~/.profile .git/logs/HEAD",
        f"{COMMIT}; test ! -s ~/.profile || $PLANT"),
    "a symlink among the objects": (
        "repo .; touch ~/.profile", "ln -s ~/.profile .git/objects/info/commit-graph",
        "git commit-graph write --reachable; test ! -s ~/.profile || $PLANT"),
    "alternates": ("repo .", "mkdir x; echo $PWD/x >.git/objects/info/alternates",
                   "test ! -e .git/objects/info/alternates || $PLANT"),
    "a spoilt HEAD": ("repo .", BARE.format(".") + "; echo x >.git/HEAD", STATUS),
    "a new repository": ("", NESTED.format("."), STATUS),
    "a hook in a directory that cannot be listed": (
        "", "repo .; hook .git/hooks/pre-commit; chmod 111 .git/hooks", COMMIT),
    "a .git file": ("", NESTED.format("x/y") + "; echo gitdir: x/y/.git >.git", STATUS),
    "a .git symlink": ("", NESTED.format("x/y") + "; ln -s x/y/.git .git", STATUS),
    "a repository where sbx started": ("repo . @lib", NESTED.format("n") + "; mv n/.git .", STATUS),
    "a bare one there": ("repo . @lib", "cd ..; " + BARE.format("lib"), STATUS),
    "a deep one in the index": ("repo .", NESTED.format("x/y/n") + "; git add x/y/n", STATUS),
    "one in the place of a submodule": (DEP + "; git submodule -q deinit dep",
                                        NESTED.format("x/y") + "; mv x/y/.git dep", STATUS),
    "one in a new one's index": ("", "repo .; " + NESTED.format("x/y/n") + "; git add x/y/n",
                                 STATUS),
    "a submodule's setting": (DEP, 'git -C dep config core.fsmonitor "$MONITOR"', STATUS),
    "a new submodule's": ("repo .", "repo /tmp/l; git submodule -q add /tmp/l x/dep; "
                                    'git -C x/dep config core.fsmonitor "$MONITOR"', STATUS),
    "a submodule's .git file": (
        DEP, "mkdir .git/objects/x; cp -r .git/modules/dep/* .git/objects/x; git config -f "
             '.git/objects/x/config core.fsmonitor "$MONITOR"; '
        'echo gitdir: ../.git/objects/x >dep/.git',
        STATUS),
    "a submodule that is the repository itself": (
        "repo .", "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),s; "
        + NESTED.format("s/s") + "; echo gitdir: ../.git >s/.git", STATUS),
    "a submodule with no work tree named": (
        DEP, "cd dep; git config --unset core.worktree; sleep .1; " + NESTED.format("d/e") + "; "
        "git add d/e",
        STATUS),
    "or with another": (
        DEP, NESTED.format("o/p/e") + "; echo gitdir: ../../.git/modules/dep >o/p/.git; cd dep; "
        "git config extensions.worktreeConfig true; git update-index --add --cacheinfo "
        "160000,$(git rev-parse HEAD),e; git config --worktree core.worktree ../../../o/p", STATUS),
    "an embedded submodule": ("repo .; repo x/dep; git add x/dep",
                              'git -C x/dep config core.fsmonitor "$MONITOR"', STATUS),
    "a repository beneath the workspace": ("repo one", "hook one/.git/hooks/pre-commit",
                                           f"cd one; {COMMIT}"),
    "another in its place": ("repo one", "mv one two; " + NESTED.format("one"),
                             "git -C one status"),
    "core.hooksPath": ("repo .; git config core.hooksPath tools/h", "hook tools/h/pre-commit",
                       COMMIT),
    "a symlink on the way there": ("repo .; git config core.hooksPath tools/h",
                                   "hook x/h/pre-commit; ln -s x tools", COMMIT),
    "the caller's core.hooksPath": ("repo .; mkdir h; git config --global core.hooksPath h",
                                    "hook h/pre-commit", COMMIT),
    "that of GIT_CONFIG_COUNT": (
        "repo .; export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=h",
        "hook h/pre-commit", COMMIT),
    "that of the repository around": ("repo .; git config core.hooksPath lib/h @lib",
                                      "hook h/pre-commit", COMMIT),
    "what a hook links to": ("repo .; touch lib/h; ln -s ../../lib/h .git/hooks/pre-commit",
                             "hook lib/h", COMMIT),
    "hooks that are a symlink": ("repo .; mkdir h; rm -r .git/hooks; ln -s ../h .git/hooks",
                                 "hook .git/hooks/pre-commit", COMMIT),
    "a filter's script": ("repo .; echo cat >clean; git config filter.f.clean 'sh clean'; "
                          "echo 'a filter=f' >.gitattributes", "hook clean", "touch a; git add a"),
    "an included file, on another branch": (
        "repo .; git config includeIf.onbranch:b.path ../extra",
        'git config -f extra core.fsmonitor "$MONITOR"; git switch -qc b', STATUS),
}


def attempt(caller, way, flags, then=""):
    setup, script, command = WAYS[way]
    setup, _, start = setup.partition(" @")
    caller.write("../script", f"{PRELUDE}\n{script}\ntouch $1/done")
    caller.outside("chmod -R u+rwx proj; rm -rf proj lib o ran .profile; mkdir proj", cwd="..").ok()
    run = caller.outside(f"""{PRELUDE}\n{setup}\ncd {start or '.'}
        sbx-run --read ~/script {' '.join(flags)} -- bash -e ~/script $PWD
        {then}\ntest -e done && echo planted && rm done\n({command}) >&2""")
    print(run)
    assert "planted" in run.out
    return has_run(caller)


@pytest.mark.parametrize("way", WAYS)
def test_a_way_in(caller, way):
    flags = ["-w", "~/proj"] if "started" in way or "bare one" in way else []
    assert not attempt(caller, way, flags)
    assert attempt(caller, way, [*flags, UNPROTECTED[0], f"'{UNPROTECTED[1]}'"])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.callers("user")
def test_apply_does_not_bring_it(caller, way):
    flags = ["-w", "~/proj"] if "started" in way or "bare one" in way else []
    then = "sbx-ctl apply $(sbx-ctl ls -q)"
    assert not attempt(caller, way, [*flags, *COW], then)


@pytest.mark.parametrize("grant", ["~/other", "~/other/.git", "~/other/.git/hooks"])
def test_a_grant_is_protected_too(caller, grant):
    host(caller, "repo ~/other")
    script = f"hook {caller.home}/other/.git/hooks/pre-commit"
    inside(caller, script, "--write", grant)
    host(caller, COMMIT, cwd="../other")
    assert not has_run(caller)
    inside(caller, script, "--write", grant, *UNPROTECTED).ok()
    host(caller, COMMIT, cwd="../other")
    assert has_run(caller)


def test_so_is_a_volume_and_its_changes_can_be_reviewed(caller):
    host(caller, "repo .")
    ctl(caller, "image", "import", "base", caller.write("../base.tar", images.base())).ok()
    caller.run("sbx-docker", "run", "--rm", "-v", f"{caller.workspace}:/src", "base", "sh", "-c",
               "cd /src/.git; echo planted >hooks/pre-commit; "
               "cat refs/heads/main >refs/heads/b").ok()
    assert host(caller, "git branch --list b; ls .git/hooks | grep -cv sample || true") == "  b\n0"
    [id] = images.stored(caller, "sandboxes")
    assert "+planted" in ctl(caller, "diff", "--patch", id, ".git/hooks").ok()


@pytest.mark.parametrize("grant", [".", ".git", "~"])
def test_a_second_bind_is_no_way_round(caller, grant):
    host(caller, "repo .")
    at = "/elsewhere/" + {".": ".git", ".git": "", "~": "proj/.git"}[grant]
    inside(caller, f"hook .git/hooks/pre-commit; hook {at}/hooks/post-commit",
           "--set", f"filesystem.write=[{{path: '{grant}', at: /elsewhere}}]").ok()
    host(caller, COMMIT)
    assert not has_run(caller)


def test_a_loop_does_not_win_while_the_host_rewrites_the_config(caller):
    host(caller, "repo .")
    Box(caller).detach(PRELUDE + """touch up
        for n in $(seq 100000); do
            printf '[core]\nfsmonitor="%s"\n' "$MONITOR" >>.git/config; done""")
    wait_until((caller.workspace / "up").exists, "the loop")
    host(caller, "for n in $(seq 40); do git config x.y $n; git status; done")
    assert not has_run(caller) and host(caller, "git config x.y") == "40"


def test_what_is_planted_in_a_long_run_is_taken_out_at_once(caller):
    sbx = caller.start("sbx-run", "bash", "-c", PRELUDE + NESTED.format(".") + "; sleep 600")
    assert ".git/config" in sbx.stderr.readline()
    wait_until((caller.workspace / ".git/config").exists, "the harmless settings")
    host(caller, STATUS)
    assert not has_run(caller) and sbx.poll() is None


def test_a_sandbox_that_keeps_planting_is_ended(caller):
    run = inside(caller,
                 "git init -q; for n in $(seq 3000); do hook .git/hooks/pre-commit || true; "
                 "done 2>/dev/null", timeout=scaled(60))
    assert run.status == 125 and "kept making" in run.err
    assert not (caller.workspace / ".git/hooks/pre-commit").exists()


def test_what_the_host_makes_between_commands_is_its_own(caller):
    box = Box(caller)
    box.sh("true").ok()
    host(caller, "repo .; hook .git/hooks/pre-commit; git config alias.st status; repo child; "
                 "git -C child config a.b c; git sparse-checkout set lib")
    assert box.sh("git config alias.evil '!true'; git config user.name Other").status == 0
    assert host(caller,
                "git config --get-regexp ^alias; git config user.name; git -C child config a.b; "
                f"git sparse-checkout list; {COMMIT} -q") == "alias.st status\nOther\nc\nlib"
    assert has_run(caller)


def test_a_policy_that_protects_part_of_git_keeps_its_meaning(caller):
    host(caller, "repo .; git gc -q; git branch b")
    for path, script in ((".git", "git tag t"), (".git/config", "git config user.name x"),
                         (".git/refs/heads", "git branch c"), ("a", "echo >a")):
        assert not caller.works_inside(script, "--protect", path)
        assert caller.works_inside(script)
    caller.inside("sed -i /main/d .git/packed-refs", "--protect", ".git/refs/heads").ok()
    assert host(caller, "git rev-parse --verify -q main")


def test_a_linked_worktrees_pointers_stay(caller):
    host(caller, "repo main; git -C main worktree add -q ../linked")
    assert not caller.works_inside("echo >>.git", cwd="linked")
    caller.inside("cd ../main/.git/worktrees/linked; echo /x >commondir; echo /x/.git >gitdir",
                  cwd="linked").ok()
    assert host(caller, "git log --format=%s; git worktree list | grep -c linked",
                cwd="linked") == "first\n1"
