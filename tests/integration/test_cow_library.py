"""Changes, forks and images through libsbx. Each CASE in programs/library_store.c is a test."""

import re
from pathlib import Path

import pytest

from support import images, library
from support.timing import SLOWNESS

SOURCE = Path(__file__).parent / "programs/library_store.c"


@pytest.fixture(scope="module")
def program(top):
    return library.compile_program(SOURCE, top / SOURCE.stem, top / "sbx")


@pytest.mark.callers("root", "user", "ranged")
@pytest.mark.parametrize("name", re.findall(r"^CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE))
def test_case(caller, program, name):
    caller.write("../root.tar", images.base())
    run = caller.run(program, name, env={"SBX_TEST_SLOWNESS": str(SLOWNESS)})
    assert (run.ok(), run.err) == ("passed", "")
