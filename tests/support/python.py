"""Runs programs that use the installed sbx_run, as a caller, in an interpreter of their own."""

import os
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


def mount_venv(caller):
    """Show the caller the environment that tests/support/make-venv made, and return its Python."""
    venv = Path(os.environ.get("SBX_VENV", TESTS.parent / "build/venv"))
    assert (venv / "inputs").exists(), f"run tests/support/make-venv {venv}"
    return caller.mount(venv, caller.mkdir(caller.home / "venv")) / "bin/python"


def give_cases(caller, *programs):
    """Copy the programs to a directory that the caller can read, and return it."""
    folder = caller.mkdir(caller.home / "cases")
    for name in (*programs, "python_case"):
        shutil.copy(TESTS / f"integration/programs/{name}.py", folder)
    for path in folder.iterdir():
        path.chmod(0o644)
    return folder


def run_case(caller, program, name, interpreter=PYTHON, **options):
    give_cases(caller, program)
    run = caller.run(interpreter, "-B", "-W", "error", "-m", "python_case", program, name,
                     env=environment(caller), **options)
    print(run.out, run.err)
    assert (run.status, run.err) == (0, "")
