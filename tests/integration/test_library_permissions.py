"""The permission features through libsbx. Each CASE in programs/library_permissions.c is a test."""

import re
from pathlib import Path

import pytest

from support import library, registry
from support.testhost import RANGE
from support.timing import SLOWNESS

SOURCE = Path(__file__).parent / "programs/library_permissions.c"


@pytest.fixture(scope="module")
def program(top):
    return library.compile_program(SOURCE, top / SOURCE.stem, top / "sbx")


@pytest.mark.parametrize("name", re.findall(r"^CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE))
def test_case(caller, host, program, name):
    registry.publish(host)
    env = {"INDEX": registry.PIP_INDEX, "INDEX_RANGE": RANGE, "SBX_TEST_SLOWNESS": str(SLOWNESS)}
    assert caller.run(program, name, env=env).ok() == "passed"
