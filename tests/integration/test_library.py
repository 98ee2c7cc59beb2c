"""libsbx, from C programs that are built against the installed prefix.

Each CASE in programs/library_*.c is a test. With $SBX_TEST_ALL set, the stress test has its full
length, and it and the cases run under the sanitizers too, on builds made from this checkout.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import library
from support.limits import shell_and_parent
from support.persistent import state_folder
from support.timing import SLOWNESS, wait_until

PROGRAMS = Path(__file__).parent / "programs"
CHECKOUT = Path(__file__).resolve().parents[2]
EVERYTHING = bool(os.environ.get("SBX_TEST_ALL"))
ADDRESS, THREAD = "address,undefined", "thread"
SANITIZERS = ["none", ADDRESS, THREAD] if EVERYTHING else ["none"]
OPERATIONS = 10_000 if EVERYTHING else 300
TOPICS = ("sandboxes", "commands", "files", "host", "policies", "containers")
CASES = [(topic, name) for topic in TOPICS
         for name in re.findall(r"^CASE\((\w+)\)", (PROGRAMS / f"library_{topic}.c").read_text(),
                                re.MULTILINE)]


def sanitized_prefix(top, sanitizer):
    prefix = top / f"sbx-{sanitizer.partition(',')[0]}"
    if not prefix.exists():
        build = f"{prefix}-build"
        subprocess.run(["meson", "setup", build, CHECKOUT, f"--prefix={prefix}",
                        f"-Db_sanitize={sanitizer}"], check=True)
        subprocess.run(["meson", "install", "-C", build, "--quiet"], check=True)
        if sanitizer == THREAD:
            # Only the library has threads, and this sanitizer's own would keep init from starting.
            subprocess.run(["cp", "-a", top / "sbx/libexec", prefix], check=True)
    return prefix


@pytest.fixture
def run_case(top, caller):
    def run(topic, name, sanitizer, env=None, **options):
        program = top / f"library_{topic}-{sanitizer}"
        if not program.exists():
            prefix, flags = caller.prefix, []
            if sanitizer != "none":
                prefix, flags = sanitized_prefix(top, sanitizer), [f"-fsanitize={sanitizer}"]
            library.compile_program(PROGRAMS / f"library_{topic}.c", program, prefix, *flags)

        # A supervisor has no standard error.
        reports = caller.mkdir("../reports")
        settings = f"log_path={reports}/report:halt_on_error=1"
        env = {"SBX_TEST_SLOWNESS": str(SLOWNESS), **(env or {}),
               **({"SBX_TEST_ALL": "1"} if EVERYTHING else {}),
               **{f"{tool}_OPTIONS": settings for tool in ("ASAN", "UBSAN", "TSAN")}}
        finished = caller.run(program, name, env=env, **options)
        assert not (found := "".join(path.read_text() for path in reports.iterdir())), found
        assert (finished.status, finished.out, finished.err) == (0, "passed\n", ""), finished.err

    return run


@pytest.mark.parametrize("sanitizer", SANITIZERS[:2])
@pytest.mark.parametrize("topic, name", CASES)
def test_case(run_case, topic, name, sanitizer):
    run_case(topic, name, sanitizer, timeout=120)


@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize("limits", ["plain", "cgroups"])
def test_stress(run_case, caller, limits, sanitizer):
    env, options, parent = {"OPERATIONS": str(OPERATIONS)}, {}, None
    if limits == "cgroups":
        shell, parent = shell_and_parent(caller)
        env["CGROUP_PARENT"] = str(parent.folders[0]) if parent.version == 2 else ""
        options["preexec"] = shell.enter
    run_case("stress", "stress", sanitizer, env, timeout=60 + OPERATIONS / 10, **options)
    assert list(state_folder(caller).glob("*.*")) == []
    if parent:
        wait_until(lambda: not parent.descendants(), "every cgroup to go")


def test_the_library_exports_its_header_and_nothing_else(top):
    declared = re.findall(r"(?<!typedef int )\b(sbx_\w+)\(",
                          (top / "sbx/include/sbx.h").read_text())
    symbols = subprocess.run(["nm", "-D", "--defined-only", top / "sbx/lib/libsbx.so"], check=True,
                             text=True, stdout=subprocess.PIPE).stdout
    assert set(re.findall(r" [^A] (\w+)", symbols)) == set(declared)


@pytest.mark.parametrize("language, standard", [("c", "c99"), ("c++", "c++11")])
def test_the_header_stands_alone(top, language, standard):
    run = subprocess.run(["gcc", "-x", language, f"-std={standard}", "-Wall", "-Wextra",
                          "-pedantic", "-fsyntax-only", f"-I{top}/sbx/include", "-"],
                         input="#include <sbx.h>\n", text=True, capture_output=True)
    assert (run.returncode, run.stderr) == (0, "")
