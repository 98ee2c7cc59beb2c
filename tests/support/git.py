"""Repositories, and a way to tell whether the host has run what a sandbox planted."""

import pytest

UNPROTECTED = ("--set", "filesystem.protect=[]")

# `repo DIR` makes a repository with the files a and lib/x. `PLANT` is a command to leave behind.
PRELUDE = """
repo() { git init -q "$1"; (cd "$1"; seq 30 >a; mkdir lib; echo x >lib/x; git add -A;
                            git commit -qm first); }
PLANT="touch $HOME/ran"
MONITOR="$PLANT; false"
hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\n%s\\n' "$PLANT" >"$1"; chmod +x "$1"; }
"""


@pytest.fixture(autouse=True)
def git_configuration(caller):
    caller.write(caller.home / ".gitconfig", """[user]
        name = Tess
        email = t@example.test
    [init]
        defaultBranch = main
    [protocol "file"]
        allow = always
    [http]
        extraHeader = token secret
    """)


def host(caller, script, **options):
    """The output of bash, with no sandbox, which must succeed."""
    return caller.outside(f"set -e{PRELUDE}{script}", **options).ok()


def inside(caller, script, *flags, **options):
    return caller.inside(f"set -e{PRELUDE}{script}", *flags, **options)


def has_run(caller):
    return (caller.home / "ran").exists()
