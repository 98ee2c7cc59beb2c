"""Completion in bash and zsh."""

import pytest

from support.terminal import Terminal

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


def test_zsh(caller):
    id = caller.run("sbx-ctl", "create").ok()
    caller.cleanup.callback(caller.run, "sbx-ctl", "kill", id)
    caller.write("makefile")
    caller.write("../.zshrc", f"""fpath=({caller.prefix}/share/zsh/site-functions $fpath)
        autoload compinit; compinit -u
        show() {{ print -r -- "<<$BUFFER>>"; BUFFER=; }}; zle -N show; bindkey -e '^T' show""")
    terminal = Terminal(caller)
    terminal.start("zsh")
    terminal.expect("% ")
    for typed, rest in [("sbx-run --allow-p", "rivate"), ("sbx-run --read makef", "ile"),
                        ("sbx-run --memory 1G -- sha256s", "um"), ("sbx-ctl disc", "ard"),
                        ("sbx-ctl diff --p", "atch"), ("sbx-ctl image pu", "ll"),
                        ("sbx-ctl image pull --ins", "ecure"), ("sbx-ctl kill ", id)]:
        terminal.type(f"{typed}\t\x14")
        assert terminal.expect("<<(.*)>>")[1] == f"{typed}{rest} "
