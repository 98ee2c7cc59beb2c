"""The Agent Kernel provider, under a mock of the framework. See programs/python_provider.py."""

import pytest

from support import cgroups, python, registry
from support.limits import new_cgroup
from support.manuals import example

PROGRAM = "python_provider"
APART = ("installs", "limits", "manual")


@pytest.mark.parametrize("name", [name for name in python.cases(PROGRAM) if name not in APART])
def test_case(caller, name):
    python.run_case(caller, PROGRAM, name)


@pytest.mark.callers("user")
def test_installs(caller, host):
    registry.publish(host)
    python.run_case(caller, PROGRAM, "installs", timeout=60)


def test_limits(caller):
    # On v2 a cgroup that holds the interpreter cannot be a parent, unless it is the root.
    if cgroups.own().version == 2 and not caller.is_root:
        pytest.skip("on cgroup v2, a user's interpreter is in the way")
    cgroup = new_cgroup(caller)
    python.run_case(caller, PROGRAM, "limits",
                    preexec=cgroup.enter if cgroup.version == 1 else None)


def test_the_manuals_first_lines(caller):
    caller.write("config.yaml", example("docs/agent-kernel.md", "SbxProvider"))
    python.run_case(caller, PROGRAM, "manual")
