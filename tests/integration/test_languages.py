"""`languages` refuses typed operations, and the other languages' programs."""

import json

import pytest

from support.persistent import Box, refused

PERL = ["--set", "known_languages.commands={perl: perl -e}"]
SAMPLES = {"python": ["python3", "-c", "1"], "javascript": ["node", "-e", "1"],
           "bash": ["sh", "-c", ":"], "perl": ["perl", "-e", "1"], "awk": ["awk", "BEGIN {}"],
           "c": ["gcc", "--version"], "java": ["java", "--version"]}


@pytest.mark.parametrize("permitted", SAMPLES)
def test_only_the_permitted_languages_programs_run(caller, permitted):
    box = Box(caller, "--language", permitted)
    statuses = {name: box.do("exec", "--", "env", *argv).status for name, argv in SAMPLES.items()}
    assert statuses == {name: 0 if name == permitted else 126 for name in SAMPLES}


def test_code_in_another_language_is_a_denial(caller):
    box = Box(caller, "--language", "py")
    for language in ("javascript", "bash"):
        run = box.ctl("code", "--json", "-l", language, box.id, "1")
        assert run.status == 126
        assert json.loads(run.out)["denials"] == [
            {"kind": "operation", "target": language, "rule": "languages", "count": 1}]
    assert box.do("code", "1").ok() == "1"


def test_with_no_shell_a_shell_command_fails(caller):
    source = "import os, subprocess; subprocess.run('true', check=True); os.system('true') != 0"
    box = Box(caller, "--language", "python")
    assert box.sh("true").status == 126
    assert box.do("code", source).ok() == "True"
    box = Box(caller, "--language", "python", "--language", "bash")
    assert box.sh("true").status == 0
    assert box.do("code", source).ok() == "False"


def test_a_policy_adds_a_language_and_programs_to_a_known_one(caller):
    table = ["--set", "known_languages.programs={stream: sed, perl: uname tac}"]
    for argv, language in ((["sed", ""], "stream"), (["uname"], "perl")):
        assert caller.sbx(*table, "--language", "python", *argv).status == 126
        assert caller.sbx(*table, "--language", language, *argv).status == 0
        assert caller.sbx("--language", "python", *argv).status == 0


def test_a_policy_says_how_to_run_a_language_which_keeps_no_state(caller):
    box = Box(caller)
    refused(box.ctl("code", "-l", "perl", box.id, "1"), "known_languages.commands")
    box = Box(caller, *PERL)
    for _ in range(2):
        assert box.ctl("code", "-l", "perl", box.id, "print ++$count").ok() == "1"
        assert box.ctl("code", "-l", "bash", box.id, "echo $((++count))").ok() == "1"


def test_an_unknown_language_is_refused_with_the_nearest(caller):
    caller.sbx("--language", "pyton", "true").refused("pyton", "'python'")
    box = Box(caller)
    refused(box.ctl("code", "-l", "pyton", box.id, "1"), "'python'")


def test_an_empty_list_permits_no_language(caller):
    box = Box(caller, "--set", "languages=[]")
    assert box.do("code", "1").status == box.sh("true").status == 126
    assert box.do("exec", "true").status == 0
