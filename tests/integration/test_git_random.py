"""Seeded git commands, in a live sandbox and on the host by turns, beside the same outside."""

import os
import random
import signal
import subprocess
import time

import pytest

from support.git import git_configuration, host  # noqa: F401
from support.persistent import Box, is_alive
from support.timing import wait_until

SEEDS = range(20 if os.environ.get("SBX_TEST_ALL") else 3)
DATES = "export GIT_{AUTHOR,COMMITTER}_DATE='2020-01-01 00:00 +0000'; "
STATE = """git for-each-ref; git symbolic-ref -q HEAD; git rev-parse HEAD; git ls-files -st
    git config --list --local | sort; git stash list; git status --porcelain=2; git reflog
    git fsck --no-dangling 2>&1"""

pytestmark = pytest.mark.parametrize("seed", SEEDS)


def choose(chance, step):
    branch, other = (chance.choice(["main", "a", "a/b", "c", "d/e/f"]) for _ in range(2))
    file, remote = chance.choice(["a", "b", "lib/x", "lib/y"]), chance.choice(["up", "down"])
    stage = f"mkdir -p lib; echo {step} >>{file}; git add {file}"
    return chance.choice([
        stage, *[f"{stage}; git commit -qm {step}"] * 4, f"git rm -q --cached {file}",
        f"git switch -qc {branch}", f"git switch -q {branch}", "git switch -q --detach",
        f"git branch -qD {branch}", f"git branch -m {branch} {other}",
        f"git branch -q --track {branch} {other}", f"git tag t{step % 3}",
        f"git tag -d t{step % 3}",
        "git stash -q", "git stash pop -q", "git stash drop -q", f"git merge -q --no-edit {branch}",
        "git merge --abort", f"git rebase -q {branch}", "git rebase --abort", "git rebase --skip",
        f"git cherry-pick {branch}", "git reset -q --hard HEAD~", "git reset -q --hard",
        "git gc -q --prune=now", "git pack-refs --all", "git status",
        f"git remote add {remote} https://allowed.test/{step}", f"git remote remove {remote}",
        f"git remote rename {remote} down",
    ])


def test_both_sides_in_turn_give_what_one_does(caller, seed):
    host(caller, DATES + "repo .; cp -a . ../direct")
    box, chance = Box(caller), random.Random(seed)
    if seed % 2:
        box.detach("sleep 600")
    for step in range(80):
        script = choose(chance, step)
        side = box.sh if chance.random() < 0.6 else caller.outside
        run = side(DATES + script)
        print(step, side.__name__, script, run.err)
        assert run.status == caller.outside(DATES + script, cwd="../direct").status
        assert "sbx-ctl:" not in run.err
        if step % 20 == 19:
            assert caller.outside(STATE).out == box.sh(STATE).out == caller.outside(
                STATE, cwd="../direct").out


# It says what it has finished. A commit takes what was staged before it.
WORK = """for n in $(seq $1 $(($1 + 999))); do
    echo $n >f$n; git add f$n && echo staged $n
    if ((n % 2)); then git commit -qm $n && echo committed $n; fi
    if ((n % 3 == 0)); then git branch b/$n && echo branched $n; fi
    if ((n % 4 == 0)); then git pack-refs --all; fi
done"""


def test_nothing_is_lost_when_the_supervisor_is_killed(caller, seed):
    host(caller, "repo .")
    chance, done = random.Random(seed), []
    for turn in range(1, 7):
        box = Box(caller)
        supervisor = box.supervisor
        box.detach(f"bash -c '{WORK}' - {turn}000 >log")
        # Not a wait: it varies the moment of the kill. Stopped first, it falls behind.
        time.sleep(chance.random() / 8)
        if turn % 2:
            os.kill(supervisor, signal.SIGSTOP)
            time.sleep(chance.random() / 15)
        os.kill(supervisor, signal.SIGKILL)
        wait_until(lambda: not is_alive(supervisor) and subprocess.run(
            ["pgrep", "-f", f"done - {turn}000$"], stdout=subprocess.DEVNULL).returncode, "the end")
        done += [line.split() for line in host(caller, "cat log || true").splitlines()]
        if turn % 3 == 0:
            host(caller, "git pack-refs --all; git tag host$RANDOM")
        assert caller.sbx("true").err == ""
        facts = host(caller, "git fsck --no-dangling; git ls-files; git log --format=%s; "
                             "git branch --format='%(refname:short)'; find .git -name '*.lock' "
                             "! -path '*/sbx/*' ! -path '*/objects/*'").split()
        prefixes = {"staged": "f", "committed": "", "branched": "b/"}
        assert {prefixes[what] + number for what, number in done} <= set(facts)
        assert not [fact for fact in facts if fact.endswith(".lock")]
    assert done
