"""The Agent Kernel provider, under the real framework. See programs/python_provider.py."""

import pytest

from support import cgroups, python, registry
from support.limits import new_cgroup
from support.manuals import example

PROGRAM = "python_provider"
APART = ("installs", "installs_by_a_policy_field", "limits", "manual")


def run_case(caller, name, **options):
    python.run_case(caller, PROGRAM, name, interpreter=python.mount_venv(caller), **options)


def test_the_frameworks_contract_suite(caller, host):
    registry.publish(host)
    cases = python.give_cases(caller, "python_contract", PROGRAM)
    run = caller.run(python.mount_venv(caller), "-B", "-m", "pytest", "-q",
                     cases / "python_contract.py", env=python.environment(caller), timeout=60)
    print(run.out, run.err)
    assert run.ok().splitlines()[-1].startswith("7 passed in ")


@pytest.mark.parametrize("name", [name for name in python.cases(PROGRAM) if name not in APART])
def test_case(caller, name):
    run_case(caller, name)


@pytest.mark.parametrize("name", ["installs", "installs_by_a_policy_field"])
@pytest.mark.callers("user")
def test_installs(caller, host, name):
    registry.publish(host)
    run_case(caller, name, timeout=60)


def test_limits(caller):
    # On v2 a cgroup that holds the interpreter cannot be a parent, unless it is the root.
    if cgroups.own().version == 2 and not caller.is_root:
        pytest.skip("on cgroup v2, a user's interpreter is in the way")
    cgroup = new_cgroup(caller)
    run_case(caller, "limits", preexec=cgroup.enter if cgroup.version == 1 else None)


def test_the_manuals_first_lines(caller):
    caller.write("config.yaml", example("docs/agent-kernel.md", "SbxProvider"))
    run_case(caller, "manual")
