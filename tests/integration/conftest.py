"""Fixtures for the tests of an installed sbx.

    SBX_PREFIX=/where/it/is/installed /usr/bin/python3 -m pytest -n 2 tests/integration

A test that takes `caller` runs twice, as root and as an ordinary user, and fails if it leaves
a process behind. `callers` can also name `ranged`: the user, with subordinate ids.
Scratch files go under $TMPDIR, which must allow idmapped mounts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
pytest.register_assert_rewrite("support")

from support import images, machine, processes  # noqa: E402
from support.caller import Caller  # noqa: E402
from support.servers_wire import listen  # noqa: E402
from support.testhost import ADDRESS, TestHost  # noqa: E402


def pytest_configure(config):
    if not os.environ.get("SBX_PREFIX"):
        raise pytest.UsageError("set SBX_PREFIX to the prefix of an installed sbx")
    config.addinivalue_line("markers", "callers(*names): run as these, of root, user and ranged")
    machine.gain_privilege()


def pytest_generate_tests(metafunc):
    if "caller" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("callers")
        metafunc.parametrize("caller", marker.args if marker else ("root", "user"), indirect=True)


@pytest.fixture(scope="session", autouse=True)
def top():
    """The folder, on the private machine, that holds the homes and the installed tree."""
    scratch = Path(tempfile.mkdtemp(prefix="sbx-test-"))
    try:
        yield machine.enter(scratch, os.environ["SBX_PREFIX"])
    finally:
        machine.remove_tree(scratch)


@pytest.fixture(scope="session")
def running_host(top):
    host = TestHost(top / "host")
    yield host
    host.close()


@pytest.fixture
def host(running_host):
    """The test host, with empty logs."""
    running_host.clear_logs()
    return running_host


@pytest.fixture
def server(caller, host):
    """A socket that listens on the test host."""
    return listen(caller, ADDRESS, host=host)


@pytest.fixture
def caller(request, top, running_host):
    if request.param != "user" and not machine.STARTED_BY_ROOT:
        pytest.skip(f"a {request.param} caller needs the suite to be started by root")
    caller = Caller(request.param, top)
    with caller.cleanup:
        if request.param == "ranged":
            images.give_id_range(caller)
        yield caller
    left = processes.sweep(skip=[server.pid for server in running_host.servers])
    assert not left, "processes were left behind"


@pytest.fixture(params=[
    "none --", "namespaces --", "mounts --", "namespaces -- unshare -Urpf",
    "mounts -- unshare -Urpfm --mount-proc"])
def nesting(request, caller):
    """Has caller.inside() run at each level, and from a nested namespace. Gives the level."""
    caller.nesting = ["--nesting", *request.param.split()]
    return request.param.split()[0]


@pytest.fixture(scope="session")
def build(top):
    """build(NAME, *FLAGS) compiles programs/NAME.c once and returns the program's path.

    A sandbox sees it with `--read PATH`.
    """
    folder = top / "programs"
    folder.mkdir()

    def compile_once(name, *flags):
        program = folder / name
        if not program.exists():
            source = Path(__file__).parent / "programs" / f"{name}.c"
            subprocess.run(["gcc", "-Wall", "-Wextra", "-o", program, source, *flags], check=True)
        return program

    return compile_once
