"""Completion in bash."""

import pytest

pytestmark = pytest.mark.callers("user")


def complete(caller, line):
    words = line.split(" ")
    script = (f". {caller.prefix}/share/bash-completion/completions/{words[0]}; "
              'COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _sbx; echo "${COMPREPLY[@]}"')
    return set(caller.run("bash", "-c", script, "bash", *words).ok().split())


@pytest.mark.parametrize("line, choices", [
    ("sbx-run --all", {"--allow", "--allow-private"}),
    ("sbx-run --memory 1G -- sha256s", {"sha256sum"}),
    ("sbx-run -- make --all", set()),
    ("sbx-run ", set()),
    ("sbx-ctl di", {"diff", "discard"}),
    ("sbx-ctl diff --p", {"--patch"}),
    ("sbx-ctl image ", {"import", "pull", "ls", "rm"}),
    ("sbx-ctl image pull --ins", {"--insecure"}),
])
def test_verbs_flags_and_commands(caller, line, choices):
    assert complete(caller, line) == choices


def test_ids(caller):
    id = caller.run("sbx-ctl", "create").ok()
    caller.cleanup.callback(caller.run, "sbx-ctl", "kill", id)
    assert complete(caller, "sbx-ctl kill ") == {id}
