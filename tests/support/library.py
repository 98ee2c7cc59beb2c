"""Builds C programs against an installed libsbx, as its users would."""

import os
import shlex
import subprocess


def flags(prefix):
    """What pkg-config gives for the prefix, and a run path to find the library by."""
    found = subprocess.run(["pkg-config", "--cflags", "--libs", "sbx"], check=True, text=True,
                           env={**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"},
                           stdout=subprocess.PIPE)
    return [*shlex.split(found.stdout), f"-Wl,-rpath,{prefix}/lib"]


def compile_program(source, program, prefix, *options):
    subprocess.run(["gcc", "-g", "-Wall", "-Wextra", "-Werror", "-o", program, source, *options,
                    *flags(prefix)], check=True)
    return program
