"""Runs programs that use the installed sbx_run, as a caller, in an interpreter of their own."""

import re
import shutil
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
PYTHON = "/usr/bin/python3"


def environment(caller):
    return {"PYTHONPATH": f"{caller.prefix}/lib/python3/dist-packages:{caller.home}/cases"}


def cases(program):
    """The names of the `case_` functions in integration/programs/PROGRAM.py."""
    source = (TESTS / f"integration/programs/{program}.py").read_text()
    return re.findall(r"^(?:async )?def case_(\w+)", source, re.MULTILINE)


def give_cases(caller, program):
    """Copy the program to where the caller can read it, with the mock of Agent Kernel."""
    folder = caller.mkdir(caller.home / "cases")
    for name in (program, "python_case"):
        shutil.copy(TESTS / f"integration/programs/{name}.py", folder)
    shutil.copy(TESTS / "support/agent_kernel_mock.py", folder)
    for path in folder.iterdir():
        path.chmod(0o644)


def run_case(caller, program, name, **options):
    give_cases(caller, program)
    run = caller.run(PYTHON, "-B", "-W", "error", "-m", "python_case", program, name,
                     env=environment(caller), **options)
    print(run.out, run.err)
    assert (run.status, run.err) == (0, "")
