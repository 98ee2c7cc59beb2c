"""sbx-docker, called through the link named docker."""

import json
import re
import socket

import pytest

from support import images, processes
from support.limits import give_consume, shell_and_parent
from support.manuals import first_block
from support.persistent import Box, is_alive, listed
from support.terminal import Terminal
from support.testhost import ADDRESS, LOOPBACK_PORT, RANGE
from support.timing import scaled, wait_until

one_caller = pytest.mark.callers("user")

REGISTRY = f"{ADDRESS}:5001"
PROFILES = f"""
default_profile: shut
profiles:
  shut: {{}}
  web:
    network: {{allow: [allowed.test], allow_private: [{RANGE}], host_ports: [{LOOPBACK_PORT}]}}
"""


@pytest.fixture
def docker(caller):
    """docker(*ARGS) runs it. The test's end removes every container."""
    caller.env["PATH"] = f"{caller.prefix}/libexec/sbx/docker:{caller.env['PATH']}"
    caller.cleanup.callback(caller.outside, "docker ps -aq | xargs -r docker rm -f")
    return lambda *args, **options: caller.run("docker", *args, **options)


def sleeper(docker, *flags, image="host"):
    return docker("run", "-d", *flags, image, "sleep", "600").ok()


def state(docker, name, field="Status"):
    return docker("inspect", "-f", f"{{{{.State.{field}}}}}", name).ok()


def fails(run, status, *words):
    assert (run.status, run.out) == (status, "") and all(word in run.err for word in words), run


def test_the_manuals_lines(caller):
    assert caller.run("sh", "-ec", first_block("docker.md", "sh")).ok().startswith("hello from sbx")
    assert listed(caller) == [] and not (caller.prefix / "bin/docker").exists()


@pytest.mark.parametrize("image", ["host", "tiny"])
def test_the_rust_crates_calls(caller, docker, image):
    images.install(caller)
    # run() waits for both pipes to close, as the crate does.
    started = docker("run", "--rm", "-d", image, "sleep", "3600")
    id = started.ok()
    assert re.fullmatch("[0-9a-f]{64}", id) and started.err == ""
    docker("exec", id, "sh", "-c", "echo kept >/tmp/f").ok()
    run = docker("exec", id, "sh", "-c", "cat /tmp/f; echo err >&2; exit 3")
    assert (run.status, run.out, run.err) == (3, "kept\n", "err\n")
    assert docker("rm", "-f", id).ok() == id
    fails(docker("exec", id, "sh", "-c", "true"), 1, "No such container")
    fails(docker("run", "--rm", "-d", "--runtime", "kata", image, "sleep", "3600"), 125,
          "--runtime kata")
    assert listed(caller) == [] and images.stored(caller, "sandboxes") == []


@pytest.mark.parametrize("image, folder", [("host", "/"), ("host", "/testbed"),
                                           ("tiny", "/testbed")])
def test_mini_swe_agents_calls(caller, docker, image, folder):
    images.install(caller, "tiny", images.tar(
        images.entry("bin/bash", '#!/bin/sh\nexec sh "$@"', mode=0o755)))
    id = docker("run", "-d", "--name", "minisweagent-1a2b3c4d", "-w", folder, "--rm", image,
                "sleep", "2h").ok()
    prefix = ("exec", "-w", folder, "-e", "PAGER=cat", "-e", "LESS=-R", id, "bash", "-lc")
    assert docker(*prefix, "echo $PWD $PAGER $LESS").ok() == f"{folder} cat -R"
    if folder != "/":
        docker(*prefix, "touch new").ok()
    # On a timeout it kills only the client.
    before = set(processes.descendants(listed(caller)[0]["pid"]))
    client = caller.start("docker", *prefix, "sleep 601 & echo ready; wait")
    assert client.stdout.readline() == "ready\n"
    started = set(processes.descendants(listed(caller)[0]["pid"])) - before
    client.kill()
    wait_until(lambda: started and not any(map(is_alive, started)), "the command to end")
    docker(*prefix, "true").ok()
    assert caller.outside(f"timeout 60 docker stop {id} || docker rm -f {id}").ok() == id
    wait_until(lambda: not listed(caller), "the container to go")
    assert docker("rm", "-f", id).ok() == ""


def test_a_server_as_openhands_runs_it(caller, docker):
    caller.write("site/index.html", "served")
    assert "Server:" in docker("version").ok()
    assert docker("version", "--format", "{{.Server.Os}}").ok() == "linux"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    docker("run", "-d", "--platform", f"linux/{images.ARCHITECTURE}", "--rm", "--ulimit",
           "nofile=512:1024", "--name", "agent", "-p", f"{port}:8000", "-p", "9000", "-v",
           f"{caller.workspace}/site:/site:ro", "host", "python3", "-um", "http.server", "-d",
           "/site").ok()
    logs = caller.start("docker", "logs", "-f", "agent")
    assert "Serving HTTP" in logs.stdout.readline()
    assert caller.run("curl", "-fsS", f"http://127.0.0.1:{port}/").ok() == "served"
    assert docker("port", "agent", "8000").ok() == f"127.0.0.1:{port}"
    assert re.search(r"9000/tcp -> 127.0.0.1:[1-9]", docker("port", "agent").ok())
    assert docker("exec", "agent", "sh", "-c", "ulimit -Sn; ulimit -Hn").ok() == "512\n1024"
    assert state(docker, "agent", "Running") == "true"
    assert docker("pause", "agent").ok() == "agent" and state(docker, "agent") == "paused"
    fails(docker("exec", "agent", "true"), 1, "paused")
    assert docker("unpause", "agent").ok() == "agent"
    fails(docker("unpause", "agent"), 1, "not paused")
    assert docker("kill", "agent").ok() == "agent"
    assert logs.wait(scaled(10)) == 0
    fails(docker("inspect", "-f", "{{.State.Running}}", "agent"), 1, "No such object")


@pytest.mark.callers("root", "user", "ranged")
def test_a_terminal_as_gemini_cli_runs_it(caller, docker):
    assert docker("images", "-q", "tiny").ok() == ""
    images.install(caller, Entrypoint=["false"])
    assert re.fullmatch("[0-9a-f]{12}", docker("images", "-q", "tiny").ok())
    args = ("run", "-i", "-t", "--rm", "--init", "--workdir", "/p", "--entrypoint", "", "--volume",
            f"{caller.workspace}:/p", "--publish", "8000", "--env", "A=1", "--name", "g",
            "--hostname", "gem", "--user", "1500:1600", "tiny", "sh", "-c",
            "test -t 0 && read word && echo $word $A $(uname -n) $(id -u):$(id -g) >made")
    fails(docker(*args), 1, "not a TTY")
    terminal = Terminal(caller)
    client = terminal.start("docker", *args)
    terminal.type("typed\n")
    assert client.wait(scaled(10)) == 0
    assert (caller.workspace / "made").read_text() == "typed 1 gem 1500:1600\n"
    wait_until(lambda: not listed(caller), "the container to go")


def test_exit_codes_and_input(caller, docker):
    id = sleeper(docker)
    for prefix in (("run", "--rm", "host"), ("exec", id)):
        for command, status in ((["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137),
                                (["absent"], 127), (["/etc/passwd"], 126)):
            assert docker(*prefix, *command).status == status
        assert docker(*prefix, "cat", input="in").ok() == ""
        assert docker(prefix[0], "-i", *prefix[1:], "cat", input="in").ok() == "in"
    docker("exec", "-d", id, "sh", "-c", "touch later; sleep 600").ok()
    wait_until(lambda: docker("exec", id, "ls").ok() == "later", "the detached command")
    assert docker("run", "--rm", "-h", "short", "host", "uname", "-n").ok() == "short"
    fails(docker("run", "host"), 125, "no command")
    assert docker("ps", "-aq").ok() == id[:12]


def test_a_detached_command_that_is_missing(caller, docker):
    images.install(caller, "tiny", images.tar(images.entry("odd/own", "#!/bin/sh", mode=0o755)))
    for image in ("host", "tiny"):
        for command in ("absent", "/absent", "./absent"):
            fails(docker("run", "-d", image, command), 127, command)
    assert listed(caller) == []
    for args in (("-e", "PATH=/odd", "tiny", "own"), ("-w", "/odd", "tiny", "./own"),
                 ("tiny", "/odd/own")):
        assert docker("wait", docker("run", "-d", *args).ok()).ok() == "0"


def test_a_container_stays_after_its_command(caller, docker):
    docker("run", "-d", "--name", "a", "-l", "k=v", "host", "sh", "-c",
           "sleep 600 & echo out; echo err >&2; echo 1 >f; exit 5").ok()
    assert docker("wait", "a").ok() == state(docker, "a", "ExitCode") == "5"
    logs = docker("logs", "a")
    assert (logs.ok(), logs.err, state(docker, "a", "Running")) == ("out", "err\n", "false")
    fails(docker("exec", "a", "true"), 1, "not running")
    fails(docker("kill", "a"), 1, "not running")
    fails(docker("run", "--name", "a", "host", "true"), 125, "already in use")
    docker("cp", "a:/workspace/f", "f").ok()
    running = sleeper(docker, "--name", "b")[:12]
    assert docker("ps", "-q").ok() == running
    assert re.fullmatch(rf"CONTAINER ID .*NAMES\n{running} +host +Up +b", docker("ps").ok())
    for only in ("label=k=v", "name=a"):
        assert docker("container", "ls", "-a", "--filter", only, "--format",
                      "{{.Names}} {{.Status}}").ok() == "a Exited (5)"
    assert json.loads(docker("inspect", "a").ok())[0]["Name"] == "/a"
    removed = docker("rm", "b", "absent", "a")
    assert (removed.status, removed.out, removed.err.count("Error response")) == (1, "a\n", 2)
    assert docker("run", "--name", "a", "host", "false").status == 1
    assert state(docker, "a") == "exited"


def test_stop_and_kill(caller, docker):
    # In the last case time is the subject: `-t -1` must wait for a slow handler.
    for trap, verb, status in (("exit 9", ["stop"], "9"), ("", ["stop", "-t", "0"], "137"),
                               ("", ["stop", "-t", "0.05"], "137"), ("", ["kill"], "137"),
                               ("exit 8", ["kill", "-s", "TERM"], "8"),
                               ("sleep 0.1; exit 7", ["stop", "-t", "-1"], "7")):
        id = docker("run", "-d", "host", "sh", "-c",
                    f"trap '{trap}' TERM; echo ready; sleep 600 & wait").ok()
        wait_until(lambda: docker("logs", id).ok(), "the trap")
        assert docker(*verb, id).ok() == id
        assert docker("wait", id).ok() == status and docker("stop", id).ok() == id
    id = sleeper(docker)
    for verb in ("pause", "stop"):
        docker(verb, id).ok()
    assert state(docker, id) == "exited"


def test_cp_and_volumes(caller, docker):
    images.install(caller)
    caller.write("tree/sub/f", "1", mode=0o755)
    id = sleeper(docker, "-v", "./tree:/ro:ro", "-v", f"{caller.workspace}/new:/rw", image="tiny")
    docker("cp", "tree", f"{id}:/root").ok()
    docker("cp", "tree/sub/f", f"{id}:top").ok()
    docker("cp", "tree/.", f"{id}:/home").ok()
    assert docker("exec", id, "cat", "/root/tree/sub/f", "/top", "/home/sub/f").ok() == "111"
    docker("cp", f"{id}:/root/tree", "back").ok()
    assert (caller.workspace / "back/sub/f").stat().st_mode & 0o100
    fails(docker("cp", f"{id}:/absent", "."), 1, "absent")
    fails(docker("cp", "-", f"{id}:/"), 1, "cannot honour -")
    fails(docker("exec", id, "touch", "/ro/x"), 1, "Read-only")
    docker("exec", id, "touch", "/rw/x").ok()
    assert (caller.workspace / "new/x").stat().st_uid == caller.uid
    assert docker("run", "--rm", "host", "test", "-e", caller.workspace / "tree").status == 1


@one_caller
def test_a_refused_run_makes_no_folder(caller, docker):
    for flags in (["./new:relative"], ["./new:/v", "-p", "53/udp"]):
        fails(docker("run", "--rm", "-v", *flags, "host", "true"), 125)
    assert not (caller.workspace / "new").exists()


def test_an_images_settings_and_read_only(caller, docker):
    images.install(caller, Entrypoint=["echo", "entry"], Cmd=["cmd"], WorkingDir="/home")
    assert docker("run", "--rm", "tiny").ok() == "entry cmd"
    assert docker("run", "--rm", "tiny", "--own").ok() == "entry --own"
    assert docker("run", "--rm", "--entrypoint", "pwd", "tiny").ok() == "/home"
    assert docker("exec", sleeper(docker, "--entrypoint=", image="tiny"), "pwd").ok() == "/home"
    touch = ("--rm", "--entrypoint", "touch", "tiny", "/new")
    docker("run", *touch).ok()
    fails(docker("run", "--read-only", *touch), 1, "Read-only")
    assert docker("image", "inspect", "-f", "{{json .Config.Cmd}}", "tiny").ok() == '["cmd"]'


def test_memory_and_cpus(caller, docker, build):
    give_consume(caller, build)
    shell, parent = shell_and_parent(caller)
    if parent.version == 2:
        caller.write("../.config/sbx/policy.yaml",
                     f"limits: {{cgroup_parent: {parent.folders[0]}}}")

    def run(*args):
        return docker("run", "--rm", "-v", ".:/w", *args, preexec=shell.enter)

    run("--memory", "64m", "host", "/w/consume", "memory", "8").ok()
    assert run("--memory", "64m", "host", "/w/consume", "memory", "128").status == 137
    assert run("--cpus", "0.5", "host", "nproc").ok() == "1"


@one_caller
def test_a_limit_of_zero_is_none(docker):
    docker("run", "--rm", "-m", "0", "--cpus", "0", "--pids-limit", "0", "host", "true").ok()


def test_pids_limit(docker):
    forks = ("host", "sh", "-c", "for n in $(seq 20); do sleep 600 & done")
    assert "fork" in docker("run", "--rm", "--pids-limit", "10", *forks).err
    docker("run", "--rm", "--pids-limit", "-1", *forks).ok()


def test_the_profile_decides_the_network(caller, docker, host):
    caller.write(caller.home / ".config/sbx/policy.yaml", PROFILES)
    web = {"SBX_PROFILE": "web"}

    def fetch(name, *flags, **options):
        return docker("run", "--rm", *flags, "host", "curl", "-fs", f"http://{name}/small",
                      **options)

    for run in (fetch("allowed.test"), fetch("allowed.test", "--network", "bridge"),
                fetch("allowed.test", "-e", "SBX_PROFILE=web"), fetch("denied.test", env=web),
                fetch("allowed.test", "--network", "none", env=web)):
        assert run.status not in (0, 125), run
    assert host.requests() == []
    assert fetch("allowed.test", env=web).ok() == "hello"
    loopback = ("host", "bash", "-c", f"cat </dev/tcp/127.0.0.1/{LOOPBACK_PORT}")
    assert docker("run", "--rm", *loopback, env=web).ok() == "host"
    assert docker("run", "--rm", "--network=none", *loopback, env=web).status == 1
    fails(fetch("allowed.test", env={"SBX_PROFILE": "absent"}), 125, "absent")


@one_caller
def test_run_pulls_a_missing_image(caller, docker, host):
    images.start_registry(host, REGISTRY)
    caller.write(caller.home / ".config/containers/registries.conf",
                 f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
    name = f"{REGISTRY}/tiny:1"
    layout = images.layout(caller, "oci", [images.base()], Cmd=["echo", "pulled"])
    caller.run("skopeo", "copy", "-q", f"oci:{layout}:latest", f"docker://{name}").ok()

    fails(docker("run", "--rm", "--pull", "never", name), 125, "No such image")
    first, second = docker("run", "--rm", name), docker("run", "--rm", name)
    assert first.ok() == second.ok() == "pulled"
    assert "Unable to find image" in first.err and second.err == ""
    assert docker("images").ok().splitlines()[1].split()[:2] == [f"{REGISTRY}/tiny", "1"]
    assert docker("rmi", name).ok() == f"Untagged: {name}"
    fails(docker("rmi", name), 1, "No such image")
    assert docker("pull", "-q", name).ok() == name and images.listed(caller) == [name]
    fails(docker("run", "--rm", f"{REGISTRY}/absent"), 125, "absent")
    fails(docker("pull", f"{REGISTRY}/absent"), 1, "absent")


@one_caller
def test_refusals_are_by_name(caller, docker):
    for flags in ("--privileged", "--network host", "--runtime kata", "--pid host", "--gpus all",
                  "--cap-add SYS_ADMIN", "--platform linux/s390x", "--volume named:/v",
                  "--volume .:/v:shared", "--publish 53/udp", "--ulimit cpu=1", "--memory lots",
                  "--pull sometimes", "--mount type=tmpfs"):
        fails(docker("run", *flags.split(), "host", "true"), 125, "docker: ", flags.split()[0])
    assert listed(caller) == []
    for verb in ("build", "start", "compose"):
        fails(docker(verb, "."), 1, verb)
    id = sleeper(docker)
    fails(docker("exec", "--privileged", id, "true"), 125, "--privileged")
    fails(docker("exec", "--user", "0", id, "true"), 1, "--user")
    fails(docker("ps", "--filter", "status=exited"), 1, "status=exited")
    fails(docker("inspect", "-f", "{{range .Mounts}}", id), 1, "range")


@one_caller
def test_other_sandboxes_are_not_containers(caller, docker):
    box = Box(caller)
    assert docker("ps", "-aq").ok() == ""
    fails(docker("rm", "-f", box.id), 0, "No such container")
    box.sh("true").ok()


@one_caller
def test_a_name_of_hex_digits(docker):
    name = "0123456789abcdef" * 2
    id = sleeper(docker, "--name", name)
    assert state(docker, name) == state(docker, id) == "running"
    fails(docker("rm", "x" * 5000), 1, "No such container")


@one_caller
def test_a_switch_may_have_a_value(caller, docker):
    docker("run", "--rm=true", "--privileged=false", "--detach=0", "host", "true").ok()
    assert listed(caller) == []
    docker("run", "--rm", "--rm=false", "--name", "a", "host", "true").ok()
    assert docker("ps", "--all=true", "--format", "{{.Names}}").ok() == "a"
    for flag in ("--rm=perhaps", "--privileged=true"):
        fails(docker("run", flag, "host", "true"), 125, flag.split("=")[0])


@one_caller
def test_formats_are_not_printed_as_they_stand(docker):
    sleeper(docker, "--name", "a")
    assert docker("ps", "--format", r"{{.Names}}\t{{.State}}\n\d").ok() == "a\trunning\n\\d"
    assert json.loads(docker("ps", "--format", "json").ok())["Names"] == "a"
    fails(docker("ps", "--format", "table {{.Names}}"), 1, "cannot honour --format table")


@one_caller
def test_an_images_command_is_escaped_in_a_message(caller, docker):
    images.install(caller, Cmd=["a\x1b[2J"])
    fails(docker("run", "-d", "tiny"), 127, r"a\x1b[2J")
