"""What permissions cost: program limits at a start, a warm code call, and the audit log."""

from pathlib import Path

from bench.suites.start import TRUE
from bench.table import Row
from support import library
from support.persistent import Box

ALLOWLIST = ["--program", "true", "--program", "bash", "--program", "python3"]
PYTHON = ["/usr/bin/python3", "-c", "1"]


def rows(rig, caller, name):
    race, sbx = rig.build("race"), caller.prefix / "bin/sbx-run"
    operations = library.compile_program(Path(__file__).parents[1] / "programs/operations.c",
                                         rig.top / "operations", caller.prefix, "-O2")

    def milliseconds(*argv):
        return [float(line.split()[0]) for line in caller.run(*argv, timeout=120).ok().splitlines()]

    def start(*flags):
        return milliseconds(race, "30", "8", "1", sbx, *flags, TRUE, ";", sbx, TRUE)

    yield Row(f"{name}: a start with a program allowlist", "ms", *start(*ALLOWLIST), "without",
              at_most=1.15)
    yield Row(f"{name}: a start with one language", "ms", *start("--language", "python"), "without")
    plain, audited = Box(caller), Box(caller, "--audit", caller.home / "audit.jsonl")
    yield Row(f"{name}: an exec with the audit log", "ms",
              *milliseconds(operations, "exec", audited.id, plain.id), "without", at_most=1.05)
    yield Row(f"{name}: a warm code call, library", "ms",
              *milliseconds(operations, "code", plain.id, *PYTHON), "python3 -c", at_most=0.05)
    yield Row(f"{name}: a warm sbx-ctl code", "ms",
              *milliseconds(race, "10", "8", "1", caller.prefix / "bin/sbx-ctl", "code", plain.id,
                            "1+1", ";", *PYTHON), "python3 -c")


def measure(rig):
    for name in rig.caller_names:
        with rig.caller(name) as caller:
            yield from rows(rig, caller, name)
