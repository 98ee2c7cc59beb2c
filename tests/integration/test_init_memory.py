"""Nothing of the caller's is in the memory of a sandbox's pid 1."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest

from support import processes
from support.persistent import Box

SECRETS = {name: f"canary-in-{name}-5bc0".encode()
           for name in ("environment", "proxy", "policy", "index", "principal", "comment",
                        "earlier-command")}
GIVEN = b"given-to-commands-5bc0"


def memory(pid):
    """All that can be read of a process, with its arguments and environment."""
    found = bytearray()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
        maps = Path(f"/proc/{pid}/maps").read_text()
        for start, end in re.findall(r"^(\w+)-(\w+) r", maps, re.M):
            # The kernel's own pages cannot be read.
            with contextlib.suppress(OSError):
                file.seek(int(start, 16))
                found += file.read(int(end, 16) - int(start, 16))
    return found


def leaked(pid):
    held = memory(pid)
    return {name for name, secret in SECRETS.items() if secret in held}


@pytest.mark.parametrize("mode", ["rw", "cow"])
@pytest.mark.parametrize("persistent", [False, True])
def test_init_holds_no_secret_of_the_callers(caller, persistent, mode):
    text = {name: secret.decode() for name, secret in SECRETS.items()}
    policy = caller.write("../policy.yaml", f"""
        # {text["comment"]}
        network: {{allow: [a.test], proxy: "http://me:{text["policy"]}@proxy.test"}}
        package_install: {{indexes: ["https://me:{text["index"]}@index.test/simple"]}}""")
    flags = ("--policy", policy, "--principal", text["principal"], "--workspace-mode", mode,
             "-e", f"GIVEN={GIVEN.decode()}")
    env = {"TOKEN": text["environment"], "HTTPS_PROXY": f"http://me:{text['proxy']}@proxy.test"}
    if persistent:
        box = Box(caller, *flags, env=env)
        box.sh(f"true {text['earlier-command']}", "-e", f"A={text['earlier-command']}").ok()
        supervisor = box.supervisor
    else:
        run = caller.start("sbx-run", *flags, "sh", "-c", "echo ready; cat", env=env,
                           stdin=subprocess.PIPE)
        assert run.stdout.readline() == "ready\n"
        supervisor = run.pid
    init, = (pid for pid in processes.descendants(supervisor)
             if processes.status(pid)["Name"] == "sbx-init")

    # The controls: the search finds what the supervisor holds, and what init is meant to.
    assert leaked(supervisor) >= set(SECRETS) - {"comment", "earlier-command"}
    assert GIVEN in memory(init)
    assert leaked(init) == set()


@pytest.mark.callers("root")
def test_root_can_run_the_init_of_another_users_private_install(caller):
    caller.outside(f"cp -r {caller.prefix} own && chown -R 4242 own && chmod -R go= own",
                   cwd=caller.home).ok()
    assert caller.run("../own/bin/sbx-run", "echo", "ran").ok() == "ran"
