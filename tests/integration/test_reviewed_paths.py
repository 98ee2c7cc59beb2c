"""Editor and agent settings, the caller's PATH, and hard links that lead out of the workspace."""

import os

import pytest

from support.changes import ctl, diff, snapshot
from support.git import git_configuration, host  # noqa: F401
from support.persistent import Box, listed
from support.timing import scaled, wait_until

DEFAULTS = [".vscode/a", ".idea/a", ".claude/a", ".codex/a", ".gemini/a", ".cursor/a", ".mcp.json"]


def writing(path, text="theirs"):
    return f"mkdir -p $(dirname {path}) && echo {text} >{path} && cat {path}"


@pytest.mark.parametrize("exists", [True, False])
def test_the_defaults_work_inside_and_reach_the_host_by_review(caller, exists):
    for path in DEFAULTS if exists else ():
        caller.write(path, "mine\n")
    before = snapshot(caller.workspace)
    run = caller.inside("; ".join(map(writing, DEFAULTS)), result=True)
    assert run.ok().split() == ["theirs"] * 7 and run.result["id"] in run.err
    assert snapshot(caller.workspace) == before
    assert ctl(caller, "diff", "--patch", run.result["id"]).ok().count("+theirs") == 7
    ctl(caller, "apply", run.result["id"]).ok()
    assert host(caller, f"cat {' '.join(DEFAULTS)}").split() == ["theirs"] * 7
    assert listed(caller) == []


def test_every_kind_of_change_is_carried(caller):
    host(caller, "mkdir -p .idea/d/e .idea/k; touch .idea/{a,b,d/e/f,k/f}; cp -a . ../direct")
    script = "cd .idea; rm -r a d k; mkdir a empty; echo 1 | tee a/x k; chmod +x b; ln -s b link"
    host(caller, script, cwd="../direct")
    ctl(caller, "apply", caller.inside(script, result=True).result["id"]).ok()
    assert snapshot(caller.workspace) == snapshot(caller.home / "direct")


def test_a_reviewed_file_can_be_replaced_and_a_directory_removed(caller):
    host(caller, "mkdir .idea; echo mine | tee .idea/a .mcp.json")
    run = caller.inside("set -e; sed -i s/mine/theirs/ .mcp.json; rm -r .idea; cat .mcp.json",
                        result=True)
    assert run.ok() == "theirs" and host(caller, "cat .idea/a .mcp.json; ls") == "mine\nmine"
    assert diff(caller, run.result["id"]) == {".idea/a": "deleted", ".mcp.json": "modified"}


def test_a_run_that_leaves_them_as_they_were_keeps_nothing(caller):
    caller.write(".vscode/a", "mine\n")
    run = caller.inside("cd .vscode; echo 1 >a; sleep .1; echo mine >a; touch b; rm b", result=True)
    assert "id" not in run.result and listed(caller) == [] and run.err == ""


@pytest.mark.parametrize("flags, reviewed", [
    (["--review", "!.idea"], {".vscode/a"}),
    (["--review", "ci/run"], {".vscode/a", ".idea/a", "ci/run"}),
    (["--set", "filesystem.review=['!.vscode/', ci]"], {".idea/a", "ci/run"}),
    (["--set", "filesystem.review=[]"], set()),
    (["--set", "filesystem.protect=[]"], {".vscode/a", ".idea/a"}),
])
def test_the_list_can_be_changed_name_by_name(caller, flags, reviewed):
    paths = [caller.write(path, "mine") for path in (".vscode/a", ".idea/a", "ci/run")]
    caller.inside("echo theirs | tee .vscode/a .idea/a ci/run", *flags).ok()
    assert {str(path.relative_to(caller.workspace)) for path in paths
            if path.read_text() == "mine"} == reviewed


@pytest.mark.parametrize("path", [".vscode/a", ".mcp.json"])
def test_the_hosts_edits_come_in_and_are_merged(caller, path):
    host(caller, f"mkdir .vscode; seq 9 >{path}")
    box = Box(caller)
    host(caller, f"sed -i 1ione {path}")
    assert box.sh(f"head -1 {path}; echo theirs >>{path}").ok() == "one"
    host(caller, f"sed -i 1itwo {path}")
    box.do("apply", path).ok()
    assert host(caller, f"sed -n '1p;2p;$p' {path}").split() == ["two", "one", "theirs"]
    assert box.sh(f"cat {path}").ok() == host(caller, f"cat {path}")


def test_one_that_the_host_makes_between_commands_is_its_own(caller):
    box = Box(caller)
    box.sh("true").ok()
    caller.write(".idea/a", "mine")
    assert box.sh("cat .idea/a; echo theirs >.idea/a").ok() == "mine"
    assert host(caller, "cat .idea/a") == "mine" and diff(caller, box.id) == {".idea/a": "modified"}


def test_one_that_appears_in_a_long_run_is_moved_aside_at_once_and_goes_on_working(caller):
    sbx = caller.start("sbx-run", "bash", "-c", "mkdir .claude; exec 3<.claude; echo 1 >.claude/a; "
                       "until [ -e go ]; do sleep .01; done; echo 2 >/dev/fd/3/b; "
                       "until [ -s .claude/b ]; do sleep .01; done; cat .claude/*")
    assert ".claude appeared" in sbx.stderr.readline()
    assert os.listdir(caller.workspace / ".claude") == []
    caller.write("go")
    assert sbx.communicate(timeout=scaled(10))[0] == "1\n2\n"
    assert os.listdir(caller.workspace) == ["go"]


def test_a_file_request_is_reviewed_too(caller):
    caller.write(".mcp.json", "mine")
    box = Box(caller)
    for path in (".mcp.json", ".cursor/rules"):
        box.ctl("cp", "-", f"{box.id}:{path}", input="theirs").ok()
    wait_until(lambda: not (caller.workspace / ".cursor/rules").exists(), "the move")
    assert box.sh("cat .mcp.json .cursor/rules").ok() == "theirstheirs"
    assert host(caller, "cat .mcp.json") == "mine"


def test_a_symlink_is_no_way_round(caller):
    host(caller, "mkdir .claude shared; ln -s ../shared .claude/commands")
    caller.inside("touch shared/a; mkdir x; ln -s x .vscode").ok()
    assert host(caller, "ls shared; test ! -e .vscode") == ""


def test_one_that_is_too_large_is_read_only_and_an_agents_worktrees_are_not_reviewed(caller):
    host(caller,
         "mkdir -p .idea .claude/worktrees; truncate -s 40M .idea/cache .claude/worktrees/a")
    run = caller.inside("touch .claude/worktrees/b .idea/b")
    assert run.status == 1 and f"--review '!{caller.workspace}/.idea'" in run.err
    caller.inside("touch .idea/b", "--review", f"!{caller.workspace}/.idea").ok()
    host(caller, "ls .idea/b .claude/worktrees/b")


@pytest.mark.parametrize("setup", ["mkdir -p .venv/bin", "true"])
def test_a_writable_directory_on_path(caller, setup):
    host(caller, setup)
    env = {"PATH": f"{caller.workspace}/.venv/bin:{caller.env['PATH']}"}
    script = """rm -rf .venv; mkdir -p .venv/bin
        for n in sbx-run git own; do cp /bin/true .venv/bin/$n; done"""
    run = caller.inside(script, env=env)
    assert run.status == 0 and run.err.count("sbx-run: "
                                             "") == 2 and "in place of /usr/bin/git" in run.err
    assert host(caller, "command -v sbx-run own", env=env).split() == [
        f"{caller.prefix}/bin/sbx-run", f"{caller.workspace}/.venv/bin/own"]
    assert caller.inside("touch .venv/bin/git", env=env).err == ""


LINKED = {
    "pnpm": ("node_modules/.pnpm/{}@1/node_modules/p/index.js", ""),
    "bun": ("node_modules/@scope/{}/index.js", "touch bun.lock"),
    "uv": (".venv/lib/python3.11/site-packages/{}/a.py", "touch .venv/pyvenv.cfg"),
    "conda": ("env/lib/{}.so", "mkdir -p env/conda-meta; date +%N >env/conda-meta/$RANDOM"),
    "pixi": (".pixi/envs/default/lib/{}.so", "mkdir -p .pixi/envs/default/conda-meta/$RANDOM"),
    "beneath the top": ("web/node_modules/.pnpm/{}@1/a.js", ""),
    "beside a lock file": ("apps/web/node_modules/.pnpm/{}@1/a.js",
                           "touch apps/web/pnpm-lock.yaml; git init -q; git add apps/web/*.yaml"),
}


@pytest.mark.parametrize("tool", LINKED)
def test_a_packages_hard_links_do_not_lead_to_the_shared_store(caller, tool):
    path, mark = LINKED[tool]
    for name in "pq":
        package = path.format(name)
        box = Box(caller) if name == "q" else None
        host(caller, f"echo clean >~/f; touch -d @1 ~/f; mkdir -p $(dirname {package}); "
             f"ln ~/f {package}; {mark}")
        start = box.sh if box else caller.inside
        assert start(f"stat -c %Y {package}; echo planted >{package}").ok() == "1"
        assert host(caller, f"cat ~/f {package}; rm ~/f") == "clean\nplanted"


def test_a_hard_link_elsewhere_is_the_same_file(caller):
    host(caller, "mkdir node_modules; touch ~/f node_modules/a; ln ~/f f; ln node_modules/{a,b}")
    caller.inside("echo 1 | tee f node_modules/a").ok()
    assert host(caller, "cat ~/f node_modules/b") == "1\n1"


def test_a_later_start_does_not_walk_the_packages_again(caller):
    host(caller, "mkdir -p node_modules/.pnpm/deep; touch ~/f; ln ~/f node_modules/.pnpm/deep/f")
    trace = "strace -o ~/trace -e trace=openat sbx-run true; grep -c deep ~/trace || true"
    assert host(caller, trace) != "0" and host(caller, trace) == "0"


@pytest.mark.parametrize("setup", [
    "repo ~/other; git clone -q ~/other .; git commit -q --allow-empty -m more",
    "repo .; sbx-run true; git clone -q . ~/other",
    "repo ~/other; repo .; git submodule -q add ~/other dep",
], ids=["a clone", "cloned later", "a submodule"])
def test_a_local_clones_hard_links_do_not_lead_to_the_other(caller, setup):
    host(caller, setup)
    caller.inside("for f in $(find .git -path '*/objects/??/*'); do chmod u+w $f; echo x >$f; "
                  "done").ok()
    assert host(caller, "git fsck; git log --format=%s", cwd="../other") == "first"
