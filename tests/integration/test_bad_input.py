"""Bad input gets status 125 and a message with the place and the cause; nothing runs."""

import pytest

from support.persistent import Box, refused

ALIAS_BOMB = "env:\n  - &a0 [A=1]\n" + "".join(
    f"  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))

# name: (the file, the line to be named, words of the message)
FILES = {
    "unknown-key": ("limits:\n  pids: 9\n  memroy: 1G\n", 3, ["memroy", "memory"]),
    "unknown-section": ("strict: true\nnetwrok:\n  allow: a.test\n", 2, ["netwrok", "network"]),
    "repeated-key": ("limits:\n  pids: 9\n  pids: 10\n", 3, ["pids"]),
    "repeated-section": ("limits: {pids: 9}\nlimits: {disk: 1G}\n", 2, ["limits"]),
    "list-for-a-number": ("limits:\n  pids: [1, 2]\n", 2, ["pids"]),
    "map-for-a-word": ("workspace:\n  mode: {a: b}\n", 2, ["mode"]),
    "word-for-a-section": ("\nlimits: lots\n", 2, ["limits"]),
    "list-for-the-policy": ("- a\n", 1, []),
    "unknown-unit": ("limits:\n  memory: 512Q\n", 2, ["512Q"]),
    "misspelt-boolean": ("strict: flase\n", 1, ["flase"]),
    "unknown-choice": ("workspace:\n  mode: readonly\n", 2, ["readonly", "scratch"]),
    "malformed-rule": ("network:\n  allow:\n    - a.test\n    - 'a.test:99999'\n", 4, ["99999"]),
    "unknown-key-in-an-entry": ("filesystem:\n  read: [{path: ., on: /x}]\n", 2, ["on"]),
    "entry-without-a-path": ("filesystem:\n  read: [{at: /x}]\n", 2, ["path"]),
    "nul-in-a-value": ('network:\n  allow: "a.test\\0.b.test"\n', 2, []),
    "unclosed-quote": ("env: 'A", 1, []),
    "tab-indent": ("limits:\n\tpids: 9\n", 2, ["tabs"]),
    "no-break-space": ("strict: true\nlimits:\xa0\n  pids: 9\n", 3, ["no-break space"]),
    "markdown-fence": ("```yaml\nstrict: true\n```\n", 1, ["Markdown"]),
    "unknown-alias": ("env: *nothing\n", 1, []),
    "alias-to-itself": ("env: &a [*a]\n", 1, []),
    "two-documents": ("strict: true\n---\nstrict: false\n", None, []),
    "alias-bomb": (ALIAS_BOMB, None, []),
    "deep-nesting": ("env: " + "[" * 200000, None, []),
    "over-1-mib": ("# padding\n" * 110000, None, ["MiB"]),
    "not-text": (b"\xff\x00\x80\x01" * 8, None, []),
    "unknown-default-profile": ("default_profile: x\nprofiles: {a: {}}\n", None, ["x"]),
    "unknown-parent": ("default_profile: a\nprofiles:\n  a: {extends: gone}\n", 3, ["gone"]),
    "circle-of-parents": (
        "default_profile: a\nprofiles:\n  a: {extends: b}\n  b: {extends: a}\n", None, []),
    "repeated-profile": ("default_profile: a\nprofiles:\n  a: {}\n  a: {}\n", 4, []),
    "fault-in-an-unused-profile": (
        "default_profile: a\nprofiles:\n  a: {}\n  b: {stirct: true}\n", 4, ["stirct"]),
    "keys-beside-profiles": (
        "default_profile: a\nprofiles: {a: {}}\nworkspace: {mode: ro}\n", None, ["workspace"]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_bad_file(caller, name):
    text, line, words = FILES[name]
    policy = caller.write(caller.home / "bad.yaml", text)
    place = f"bad.yaml:{line}" if line else "bad.yaml"
    caller.sbx("-p", policy, "echo", "ran", timeout=5).refused(place, *words)


BAD_VALUES = {
    "--memory": ["512Q", "", "-1", "1e3", "M", "1 G G", "99999999999999999999", "99999999999G"],
    "--timeout": ["soon", "-1", "5d5", "nan", "inf"],
    "--pids": ["0", "-5", "1.5", "0x10", "many"],
    "--cpus": ["0", "-1", "nan", "half"],
    "--workspace-mode": ["rx"],
    "--network": ["on"],
    "--allow": ["", "a..test", "a.*.test", "*a.test", "a b.test", "http://a.test", "a.test/path",
                "a.test:", "a.test:0", "a.test:90-80", "a.test:http", "198.51.100.0/33",
                "198.51.100.256", "[2001:db8::1", "a" * 64 + ".test"],
    "--allow-private": ["a.test", "198.51.100.0/x"],
    "--read": ["missing"],
    "--write": ["missing"],
    "--workspace": ["missing", "/etc/services"],
    "--policy": ["missing.yaml", "/usr", "/dev/zero"],
    "--profile": ["missing"],
    "--result": ["missing/result.json"],
    "--env": ["=value"],
}


@pytest.mark.parametrize("flag, value", [
    (flag, value) for flag, values in BAD_VALUES.items() for value in values])
def test_a_bad_flag_value(caller, flag, value):
    run = caller.sbx(flag, value, "echo", "ran", timeout=5)
    run.refused()
    assert flag in run.err or value and value in run.err


@pytest.mark.parametrize("words", [["--time", "5s"], ["--time=5s"], ["--qui"]])
def test_a_flag_cannot_be_shortened(caller, words):
    caller.sbx(*words, "true").refused("unknown option")
    caller.sbx("--timeout", "5s", "--timeout=5s", "--quiet", "-qw.", "true").ok()


@pytest.mark.parametrize("setting, words", [
    ("limits.memroy=1G", ["memroy", "limits.memory"]),
    ("limits.pids", ["limits.pids"]),
    ("limits.pids=[", ["limits.pids"]),
    ("strict=maybe", ["maybe"]),
    ("workspace.at=relative", ["relative"]),
    ("workspace.at=/a/../proc/x", ["proc"]),
    ("filesystem.protect=missing", ["missing"]),
    ("syscalls.deny=opne", ["opne"]),
    ("syscalls.allow=opne", ["opne"]),
])
def test_a_bad_setting(caller, setting, words):
    caller.sbx("--set", setting, "echo", "ran").refused(*words)


def test_bad_usage(caller):
    caller.sbx().refused()
    caller.sbx("--").refused()
    caller.sbx("--memory").refused("--memory")
    caller.sbx("--frobnicate", "echo", "ran").refused("--frobnicate")


def test_a_broken_default_policy_is_not_ignored(caller):
    caller.write(caller.home / ".config/sbx/policy.yaml", "nonsense: 1\n")
    caller.sbx("echo", "ran").refused("policy.yaml:1")


@pytest.mark.callers("user")
def test_an_unreadable_default_policy_is_not_ignored(caller):
    caller.write(caller.home / ".config/sbx/policy.yaml", "strict: true\n", 0o000)
    caller.sbx("echo", "ran").refused("policy.yaml")


def test_quiet_does_not_silence_a_refusal(caller):
    caller.sbx("-q", "--read", "missing", "echo", "ran").refused("missing")


def test_control_characters_in_a_message_are_escaped(caller):
    for args in (["--read", "a\x1b[2J\nb", "true"], ["a\x1b[2J\nb"]):
        error = caller.sbx(*args).err
        assert "[2J" in error and "\x1b" not in error and error.count("\n") == 1


def test_output_that_is_lost_is_a_failure(caller):
    box = Box(caller, "--workspace-mode", "cow")
    box.sh("seq 100000 >numbers").ok()
    for verb in (f"code -l bash {box.id} 'echo 1'", f"diff --patch {box.id}"):
        assert caller.outside(f"sbx-ctl {verb}").ok()
        refused(caller.outside(f"sbx-ctl {verb} >/dev/full"), "standard output")


def test_a_value_for_a_switch_is_refused_by_the_switchs_name(caller):
    for flag in ("--quiet", "--json"):
        refused(caller.run("sbx-ctl", "ls", f"{flag}=1"), f"{flag} takes no value")
