"""The registry: a sandbox can always be found and ended, and its errors reach someone."""

import json
import os
import signal
import subprocess

import pytest

from support import linux, machine, processes
from support.persistent import Box, is_alive, listed, refused, state_folder
from support.timing import scaled, wait_until


def log_out(caller):
    """What systemd-logind does to $XDG_RUNTIME_DIR between two logins."""
    machine.remove_tree(state_folder(caller))


def busy_box(caller, *flags):
    """A sandbox with a job in it, and the ids of all its processes."""
    box = Box(caller, *flags)
    box.detach("exec sleep 601")
    box.await_running(1, "sleep", "601")
    return box, [box.supervisor, *processes.descendants(box.supervisor)]


def await_ended(pids):
    wait_until(lambda: not any(map(is_alive, pids)), "the sandbox's end")


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: processes.status(pid)["State"][0] == "T", "the supervisor to stop")


@pytest.mark.parametrize("known_by", ["id", "prefix", "name"])
@pytest.mark.parametrize("stopped", [False, True])
def test_kill_ends_a_sandbox_after_a_logout(caller, known_by, stopped):
    box, pids = busy_box(caller, "--name", "web")
    bystander = Box(caller)
    if stopped:
        stop(pids[0])
    log_out(caller)
    box.ctl("kill", {"id": box.id, "prefix": box.id[:8], "name": "web"}[known_by]).ok()
    assert not any(map(is_alive, pids[2:]))
    await_ended(pids)
    assert [each["id"] for each in listed(caller)] == [bystander.id]


@pytest.mark.parametrize("emptied", ["the runtime directory", "sbx's own"])
def test_a_sandbox_works_on_after_a_logout(caller, emptied):
    box = Box(caller, "--name", "web", "--label", "team=a", "--workspace-mode", "scratch")
    box.sh("echo kept >note").ok()
    before = listed(caller)
    for _ in range(2):
        if emptied == "sbx's own":
            caller.outside(f"rm {state_folder(caller)}/*").ok()
        else:
            log_out(caller)
        assert caller.run("sbx-ctl", "exec", "web", "cat", "note").ok() == "kept"
        assert listed(caller) == before
    refused(caller.run("sbx-ctl", "create", "--name", "web"), "taken", box.id)


@pytest.mark.parametrize("removed", ["sbx", "sbx/*"])
def test_its_name_stays_taken_after_a_logout(caller, removed):
    box = Box(caller, "--name", "web")
    caller.outside(f"rm -r $XDG_RUNTIME_DIR/{removed}").ok()
    refused(caller.run("sbx-ctl", "create", "--name", "web"), "taken", box.id)
    Box(caller, "--name", "other")


def test_clients_that_race_after_a_logout_each_find_their_sandbox(caller):
    for _ in range(20):
        supervisors = [Box(caller, "--name", name).supervisor for name in "ab"]
        log_out(caller)
        caller.outside("sbx-ctl kill a & sbx-ctl ls & sbx-ctl kill b; wait").ok()
        await_ended(supervisors)


def test_a_listing_searches_the_hosts_processes_only_after_a_logout(caller):
    def searches():
        return '"/proc", ' in caller.outside("strace -e openat sbx-ctl ls 2>&1").ok()

    Box(caller)
    assert not searches()
    log_out(caller)
    assert searches()


def test_a_search_does_not_wait_for_a_zombie_supervisor(caller):
    caller.write("search.py", """if True:
        import os, shutil, subprocess
        zombie = subprocess.Popen(shutil.copy("/bin/true", "./sbx-supervisor"))
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        print(zombie.pid, flush=True)
        subprocess.run("strace sbx-ctl kill absent 2>&1", shell=True, check=True)""")
    pid, trace = caller.outside("python3 search.py").ok().split("\n", 1)
    assert f'"/proc/{pid}"' in trace and f"kill({pid}," not in trace


def test_a_lost_socket_is_made_again(caller):
    box = Box(caller)
    state_folder(caller).joinpath(f"{box.id}.sock").unlink()
    assert box.sh("echo alive").ok() == "alive"


# Each keeps a client from looking into a supervisor's /proc/PID, or from believing what it sees.
ELSEWHERE = {"group": ["setpriv", f"--reuid={machine.USER_UID}", "--regid=4242", "--clear-groups"],
             "mounts": ["unshare", "--mount", "setpriv", f"--reuid={machine.USER_UID}",
                        f"--regid={machine.USER_GID}", "--clear-groups"]}


@pytest.mark.callers("user")
@pytest.mark.skipif(not machine.STARTED_BY_ROOT, reason="it takes a second group")
@pytest.mark.parametrize("logged_out", [False, True])
@pytest.mark.parametrize("other", ELSEWHERE)
def test_a_client_with_another_view_ends_a_sandbox(caller, other, logged_out):
    def ctl(*args):
        subprocess.run([*ELSEWHERE[other], "sbx-ctl", *args], env=caller.env, check=True)

    killed, killed_pids = busy_box(caller, "--name", "web")
    applied, applied_pids = busy_box(caller, "--workspace-mode", "cow")
    applied.sh("echo new >note").ok()
    stop(killed_pids[0])
    if logged_out:
        log_out(caller)
    ctl("kill", "web")
    ctl("apply", applied.id)
    await_ended(killed_pids + applied_pids)
    assert (caller.workspace / "note").read_text() == "new\n"


@pytest.mark.callers("root")
def test_a_client_in_another_pid_namespace_applies_changes(caller):
    box, pids = busy_box(caller, "--workspace-mode", "cow")
    box.sh("echo new >note").ok()
    caller.run("unshare", "--pid", "--fork", "--mount-proc", "sbx-ctl", "apply", box.id).ok()
    await_ended(pids)
    assert (caller.workspace / "note").read_text() == "new\n"


@pytest.mark.parametrize("verb", ["kill", "stop -t 0", "rm -f"])
def test_docker_ends_a_container_whose_supervisor_is_stopped(caller, verb):
    caller.run("sbx-docker", "run", "-d", "--rm", "--name", "web", "host", "sleep", "601").ok()
    supervisor = listed(caller)[0]["pid"]
    stop(supervisor)
    caller.run("sbx-docker", *verb.split(), "web").ok()
    await_ended([supervisor])


def test_a_sandbox_is_found_while_the_runtime_directory_is_gone(caller):
    def with_own_tmp():
        linux.unshare(linux.CLONE_NEWNS)
        linux.bind(caller.mkdir("../tmp"), "/tmp")

    assert caller.outside("""set -e
        id=$(sbx-ctl create --name web)
        rm -r "$XDG_RUNTIME_DIR"
        sbx-ctl exec web echo logged out
        mkdir -m 700 "$XDG_RUNTIME_DIR"
        sbx-ctl exec web echo logged in
        rm -r "$XDG_RUNTIME_DIR"
        sbx-ctl kill $id
        sbx-ctl ls -q""", preexec=with_own_tmp,
                          env={"XDG_RUNTIME_DIR": str(caller.mkdir("../session"))}
                          ).ok() == "logged out\nlogged in"


def test_kept_changes_survive_a_logout_and_a_kill(caller):
    box = Box(caller, "--workspace-mode", "cow")
    box.sh("echo new >note").ok()
    log_out(caller)
    box.do("apply").ok()
    assert (caller.workspace / "note").read_text() == "new\n"
    assert listed(caller) == []


# Holds a record as a supervisor does, under the id in its argument.
FORGER = """
import fcntl, json, os, sys, time
id, pid = sys.argv[1], int(input())
with open(f"{id}.json", "w") as file:
    json.dump({"id": id, "pid": pid, "state": "running", "runtime_dir": sys.argv[2]}, file)
os.dup2(os.open(f"{id}.json", os.O_RDONLY), 4)
fcntl.flock(4, fcntl.LOCK_EX)
print("ready", flush=True)
time.sleep(600)
"""


def test_a_sandboxed_process_cannot_pass_for_a_supervisor(caller):
    for prefix, id in (((), "a" * 12), (("sbx-run", "--"), "b" * 12)):
        forger = caller.start(*prefix, "python3", "-c", FORGER, id, caller.env["XDG_RUNTIME_DIR"],
                              stdin=subprocess.PIPE)
        pid = wait_until(lambda: next(
            (each for each in (forger.pid, *processes.descendants(forger.pid))
             if processes.status(each).get("Name") == "python3"), None), "the forger")
        print(pid, file=forger.stdin, flush=True)
        assert forger.stdout.readline() == "ready\n"
    # The control, outside any sandbox, is believed.
    assert [each["id"] for each in listed(caller)] == ["a" * 12]


def test_kill_ends_a_sandbox_whose_supervisor_is_stopped(caller):
    box, pids = busy_box(caller, "--workspace-mode", "cow")
    box.sh("echo new >note").ok()
    stop(pids[0])
    box.do("kill").ok()
    assert not any(map(is_alive, pids[2:]))
    await_ended(pids)
    assert "note" in box.do("diff").ok()


def test_kill_ends_a_sandbox_whose_supervisor_is_stuck(caller):
    box, pids = busy_box(caller, "--name", "web")
    # A debugger's stop is one that SIGCONT does not end.
    debugger = subprocess.Popen(["python3", "-c", f"""
import ctypes, os
assert ctypes.CDLL(None).ptrace(16, {pids[0]}, 0, 0) == 0
print(flush=True)
while not os.WIFSIGNALED(os.waitpid({pids[0]}, 0)[1]):
    pass"""], stdout=subprocess.PIPE)
    caller.cleanup.enter_context(debugger)
    caller.cleanup.callback(debugger.kill)
    assert debugger.stdout.readline()
    box.do("kill").ok()
    await_ended(pids)
    assert listed(caller) == []
    Box(caller, "--name", "web")


def test_an_error_that_no_request_waits_for_is_shown_and_returned(caller):
    box = Box(caller)
    supervisor = box.supervisor
    # On SIGCONT it writes its record again, by way of ID.new.
    os.kill(supervisor, signal.SIGCONT)
    assert "error" not in box.inspect()
    state_folder(caller).joinpath(f"{box.id}.new").mkdir()
    os.kill(supervisor, signal.SIGCONT)
    assert "write the sandbox's record" in wait_until(lambda: box.inspect().get("error"), "it")
    assert box.sh("echo alive").ok() == "alive"
    refused(box.do("kill"), "write the sandbox's record")
    await_ended([supervisor])


def test_an_error_before_an_expiry_reaches_the_next_client(caller):
    box = Box(caller)
    supervisor = box.supervisor
    state_folder(caller).joinpath(f"{box.id}.new").mkdir()
    os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: box.inspect().get("error"), "the error")
    box.do("update", "--set", "limits.lifetime=1ms").ok()
    await_ended([supervisor])
    refused(box.do("inspect"), "lifetime", "write the sandbox's record")


@pytest.mark.parametrize("verb", ["sbx-ctl create", "sbx-docker run -d host sleep 601"])
@pytest.mark.parametrize("lost", ["full", "closed"])
def test_a_sandbox_whose_id_cannot_be_printed_is_ended(caller, verb, lost):
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer, "w") as pipe:
        process = caller.start(*verb.split(), stdout=full if lost == "full" else pipe)
    assert process.wait(scaled(30)) == 125 and "standard output" in process.stderr.read()
    assert listed(caller) == []
    id = caller.run(*verb.split()).ok()[:12]
    assert json.loads(caller.run("sbx-ctl", "inspect", "--json", id).ok())["state"] == "running"
    caller.run("sbx-ctl", "kill", id).ok()
