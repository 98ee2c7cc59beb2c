"""The Python package, as installed. Each case in programs/python_sandboxes.py is a test."""

import pytest

from support import images, manuals, python


@pytest.mark.parametrize("name", python.cases("python_sandboxes"))
def test_case(caller, name):
    python.run_case(caller, "python_sandboxes", name, timeout=15)


def test_a_template_names_an_image(caller):
    images.install(caller, Env=["A=1"])
    code = "from sbx_run import *; print(run_sync(['sh', '-c', 'echo $A'], template='tiny').stdout)"
    assert caller.run(python.PYTHON, "-Bc", code, env=python.environment(caller)).ok() == "1\n"


def test_the_manuals_first_lines(caller):
    run = caller.run(python.PYTHON, "-Bc", manuals.first_block("python.md", "python"),
                     env=python.environment(caller))
    assert run.ok() == "hello\n42"
