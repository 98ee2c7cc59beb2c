"""Denials that can be seen and answered, while a sandbox runs."""

import json
import os
import subprocess

import pytest

from support.persistent import Box, listed
from support.testhost import LOOPBACK_PORT, RANGE
from support.timing import wait_until

FETCH = "curl -sf http://allowed.test/small"


class Running:
    """An sbx-run of a shell, which the test gives one line at a time."""

    def __init__(self, caller, *flags):
        self.caller = caller
        loop = 'while read -r line; do (eval "$line") </dev/null >/dev/null 2>&1; echo $?; done'
        self.process = caller.start("sbx-run", *flags, "--", "bash", "-c", loop,
                                    stdin=subprocess.PIPE)
        wait_until(lambda: listed(caller), "the run to be listed")
        self.id = listed(caller)[0]["id"]

    def begin(self, line):
        print(line, file=self.process.stdin, flush=True)

    def worked(self):
        return self.process.stdout.readline() == "0\n"

    def can(self, line):
        self.begin(line)
        return self.worked()

    def update(self, *flags):
        return self.caller.run("sbx-ctl", "update", *flags, self.id)


def test_a_run_is_listed_while_it_lasts_and_can_be_killed(caller):
    run = Running(caller)
    assert "sbx-ctl create" in caller.run("sbx-ctl", "exec", run.id, "true").err
    assert run.can("true")
    caller.run("sbx-ctl", "kill", run.id).ok()
    assert run.process.wait(10) == 137 and not listed(caller)


def test_a_run_with_no_network_gains_hosts_and_ports(caller, host):
    run = Running(caller)
    local = f"exec 3<>/dev/tcp/127.0.0.1/{LOOPBACK_PORT}; grep host <&3"
    assert not run.can(FETCH) and not run.can(local)
    run.update("--host-port", str(LOOPBACK_PORT)).ok()
    assert run.can(local) and not run.can(FETCH)
    run.update("--allow", "allowed.test", "--allow-private", RANGE).ok()
    assert run.can(FETCH) and not run.can(FETCH.replace("allowed", "denied"))
    run.update("--set", "network.host_ports=[]").ok()
    assert not run.can(local)


@pytest.mark.parametrize("nesting", ["none", "mounts"])
def test_a_run_gains_paths(caller, nesting):
    docs = caller.write(caller.home / "docs/a", "text").parent
    far = caller.write(caller.home.parent / f"far-{os.getpid()}/a", "text").parent
    caller.cleanup.callback(subprocess.run, ["rm", "-r", far])
    secret = caller.write(docs / "secret", "s3cret")
    run = Running(caller, "--hide", secret, "--nesting", nesting)
    assert not run.can(f"cat {docs}/a") and not run.can(f"cat {far}/a")
    run.update("--read", docs, "--write", far).ok()
    assert run.can(f"grep text {docs}/a") and run.can(f"echo more >>{far}/a")
    assert not run.can(f"touch {docs}/b") and not run.can(f"cat {secret}")
    assert (far / "a").read_text() == "textmore\n"
    assert "taken back" in run.update("--set", "filesystem.read=[]").err
    assert "mounted already" in run.update("--read", caller.home).err
    assert run.can(f"grep text {docs}/a")


def test_a_repository_that_is_granted_later_is_protected(caller):
    other = caller.home / "other"
    commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m"
    caller.outside(f"git init -q; git init -q {other}").ok()
    run = Running(caller)
    run.update("--write", other).ok()
    assert run.can(f"{commit} here; cd {other}; {commit} there; git config core.pager evil")
    run.process.stdin.close()
    assert run.process.wait(10) == 0
    logs = caller.outside(f"git log --format=%s; git -C {other} log --format=%s").ok()
    assert logs == "here\nthere"
    assert "evil" not in (other / ".git/config").read_text()


def test_watch_shows_denials_of_sandboxes_that_start_later(caller, host):
    watch = caller.start("sbx-ctl", "watch")
    run = Running(caller, "--allow", "allowed.test")
    assert not run.can("curl -s http://denied.test/")
    assert watch.stdout.readline() == (f"{run.id} denied network access to denied.test; "
                                       "allow it with --allow denied.test\n")


@pytest.mark.parametrize("answer, first, second", [("once", True, "asks"), ("always", True, True),
                                                   ("no", False, False)])
def test_a_connection_waits_for_its_answer(caller, host, answer, first, second):
    run = Running(caller, "--ask", "--allow-private", RANGE)
    run.begin(FETCH)
    assert f"sbx-ctl watch {run.id}" in run.process.stderr.readline()
    watch = caller.start("sbx-ctl", "watch", run.id, stdin=subprocess.PIPE)
    assert "asks to connect to allowed.test" in watch.stdout.readline()
    assert host.requests() == host.queries() == []
    print(answer, file=watch.stdin, flush=True)
    assert run.worked() == first
    run.begin(FETCH)
    if second == "asks":
        assert ": once" in watch.stdout.readline() and "asks" in watch.stdout.readline()
        run.update("--allow", "allowed.test").ok()
    assert run.worked() == bool(second)
    run.process.stdin.close()
    assert watch.wait(10) == 0


def test_a_question_does_not_hold_up_the_end(caller, host):
    run = caller.inside(f"{FETCH} -m 0.3", "--ask", timeout=5)
    assert run.status == 28 and "--allow allowed.test" in run.err


def test_the_status_file_has_the_policy_and_the_denials_and_no_secret(caller, host):
    script = ("curl -s http://denied.test/; until grep -q denied.test $SBX_STATUS; "
              "do sleep .01; done"
              "; cat ~/notes; cat $SBX_STATUS; ! (echo >$SBX_STATUS || rm $SBX_STATUS)")
    caller.write(caller.home / "notes")
    text = caller.inside(script, "--allow", "allowed.test", "-e", "KEY=s3cret", "--trace").ok()
    status = json.loads(text)
    assert status["policy"]["network.allow"] == ["allowed.test"]
    assert [denial["target"] for denial in status["denials"]] == ["denied.test"]
    assert "s3cret" not in text and "notes" not in text


def test_a_trace_names_host_paths_and_suggest_makes_them_lines(caller):
    notes, out = caller.write(caller.home / "notes", "text"), caller.mkdir(caller.home / "out")
    key = caller.write(caller.home / ".ssh/id", "s3cret")
    script = f"cat {key} ~/missing; cat ../notes && echo x >{out}/new"
    assert caller.inside(script, result=True).result["denials"] == []
    run = caller.inside(script.replace("&&", ";"), "--trace", result=True)
    assert f"--read {notes}" in run.err and f"--write {out}" in run.err, run
    assert "missing" not in json.dumps(run.result)
    lines = caller.run("sbx-ctl", "suggest", "../result.json").ok()
    policy = caller.write(caller.home / "policy.yaml", lines)
    assert caller.inside(script, "--policy", policy).ok() == "text"


@pytest.mark.callers("root")
def test_a_trace_lifts_no_guard(caller):
    script = "python3 -c 'import os; os.open(\"a\", os.O_CREAT, 0o%s)'"
    assert not caller.works_inside(script % "4755", "--trace")
    assert caller.works_inside(script % "755", "--trace")


@pytest.mark.callers("user")
def test_traffic_on_a_published_port_is_activity(caller):
    box = Box(caller, "--publish", "0:8000", "--set", "limits.idle=1s")
    box.sh("socat TCP-LISTEN:8000,fork,reuseaddr EXEC:cat >/dev/null 2>&1 &").ok()
    port = box.inspect()["published"][0]["host_port"]
    talk = f"for i in $(seq 10); do echo a; sleep .2; done | socat - TCP:127.0.0.1:{port},retry=9"
    assert caller.outside(talk).ok().split() == ["a"] * 10
    wait_until(lambda: not listed(caller), "it to expire")


def test_a_run_with_no_network_tells_of_an_attempt_while_it_runs(caller, host):
    run = Running(caller)
    told = "grep -A9 denials $SBX_STATUS | grep -q -e --allow"
    assert not run.can(told) and not run.can(FETCH)
    wait_until(lambda: run.can(told), "the denial")


def test_a_late_grant_covers_no_work(caller):
    docs = caller.mkdir(caller.home / "docs")
    run = Running(caller, "--workspace-mode", "cow", "--write", caller.mkdir(caller.home / "out"))
    assert "workspace" in run.update("--write", caller.workspace).err
    assert "later commands" in run.update("--timeout", "1h").err
    assert run.can(f"mkdir {docs} && echo work >{docs}/report")
    assert "saved work" in run.update("--write", docs).err
    assert run.can(f"mv {docs}/report .")
    run.update("--write", docs).ok()
    assert run.can(f"mv report {docs}") and (docs / "report").read_text() == "work\n"
