"""Policy files, profiles, `extends`, `--set` and flags, judged by the sandbox that results."""

import pytest

PROFILES = """
default_profile: base
profiles:
  base:
    env: [A=base, B=base]
    workspace: {mode: ro}
    filesystem: {read: ~/one, hide: proj/first}
  child:
    extends: base
    env: [B=child]
    filesystem: {read: ~/two, hide: proj/second}
  grandchild:
    extends: child
    workspace: {mode: rw}
  cleared:
    extends: child
    env: []
    filesystem: {read: [], hide: []}
  alone: {}
"""

DESCRIBE = ("echo $A $B $(cat ~/one ~/two ~/three first second 2>/dev/null) "
            "$(test -w . && echo rw || echo ro)")


@pytest.fixture
def describe(caller):
    """describe(*flags): the variables, the readable files and the workspace's mode."""
    for path in ("../one", "../two", "../three", "first", "second"):
        caller.write(path, path.removeprefix("../") + "\n")
    return lambda *flags, **options: caller.inside(DESCRIBE, *flags, **options).ok()


@pytest.mark.parametrize("flags, want", [
    ([], "base base one second ro"),
    (["-P", "child"], "base child two ro"),
    (["--profile", "grandchild"], "base child two rw"),
    (["-P", "cleared"], "first second ro"),
    (["-P", "alone"], "first second rw"),
    (["--workspace-mode", "rw", "-e", "A=flag"], "flag base one second rw"),
    (["--read", "~/two", "--read", "~/three"], "base base one two three second ro"),
    (["--hide", "second"], "base base one ro"),
    (["--set", "workspace.mode=rw"], "base base one second rw"),
    (["--set", "filesystem.read=[~/two, ~/three]"], "base base two three second ro"),
    (["--set", "filesystem.hide=second"], "base base one ro"),
    (["--set", "filesystem.hide=[]"], "base base one first second ro"),
    (["--set", "env=[B=set]"], "base set one second ro"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_layers(caller, describe, flags, want):
    policy = caller.write(caller.home / "policy.yaml", PROFILES)
    assert describe("-p", policy, *flags) == want
    assert describe(*flags, "--policy", policy) == want


CLEAN = "env: [A=1, B=1]\nworkspace:\n  mode: ro\nfilesystem:\n  read: [one]\nstrict: true\n"


@pytest.mark.parametrize("text", [
    CLEAN,
    CLEAN.replace("\n", "\r\n"),
    "\ufeff" + CLEAN,
    "# about\n---\n" + CLEAN.replace("\n", "  # why\n\n") + "...\n",
    CLEAN.rstrip(),
    CLEAN.replace("true", "yes"),
    CLEAN.replace("true", "True"),
    CLEAN.replace("[one]", "one"),
    CLEAN.replace("[one]", "\n    - &file one\n    - *file"),
    CLEAN.replace("[one]", "[{path: ./one}]"),
    CLEAN.replace("[one]", "['~/one']"),
    CLEAN.replace("[A=1, B=1]", "{A: 1, B: '1'}"),
    "default_profile: b\nprofiles:\n  a: &a {env: [A=1, B=1], workspace: {mode: ro}, "
    "filesystem: {read: one}}\n  b: *a\n",
    '{"env": ["A=1", "B=1"], "workspace": {"mode": "ro"}, "filesystem": {"read": ["one"]}}',
], ids=["clean", "crlf", "byte-order-mark", "comments", "no-last-line-end", "yes", "True",
        "single-value", "anchor", "entry-as-map", "tilde", "env-as-map", "aliased-profile", "json"])
def test_spellings_mean_the_same(caller, describe, text):
    assert describe("-p", caller.write(caller.home / "p.yaml", text)) == "1 1 one first second ro"


@pytest.mark.parametrize("text", ["", "# nothing\n", "{}\n", "---\n"])
def test_an_empty_policy_is_the_default(caller, describe, text):
    assert describe("-p", caller.write(caller.home / "p.yaml", text)) == "first second rw"


def test_relative_paths_start_at_the_file_or_at_the_current_folder(caller):
    policy = caller.write(caller.home / "conf/p.yaml", "workspace: {path: ../other}\n")
    other = caller.mkdir(caller.home / "other")
    assert caller.sbx("-p", policy, "pwd", cwd=caller.mkdir("a/b")).ok() == str(other)
    assert caller.sbx("-p", "../conf/p.yaml", "-w", "a", "pwd").ok() == f"{caller.workspace}/a"


def test_the_default_policy_file(caller, describe):
    caller.write(caller.home / ".config/sbx/policy.yaml", "env: A=home\n")
    caller.write(caller.home / "xdg/sbx/policy.yaml", "env: A=xdg\n")
    named = caller.write(caller.home / "named.yaml", "env: B=named\n")
    assert describe() == "home first second rw"
    assert describe(env={"XDG_CONFIG_HOME": f"{caller.home}/xdg"}) == "xdg first second rw"
    assert describe("-p", named) == "named first second rw"


def test_a_policy_from_a_pipe(caller):
    assert caller.outside("sbx-run -p <(echo 'env: A=piped') printenv A").ok() == "piped"


@pytest.mark.parametrize("size", ["8388608", "8192k", "8M", "8MB", "8MiB", "0.0078125g"])
def test_sizes(caller, size):
    script = "echo $(( $(stat -f -c '%b * %S' /tmp) ))"
    assert caller.inside(script, "--disk", size).ok() == str(8 << 20)


@pytest.mark.parametrize("time", ["600", "600.5", "600000ms", "600s", "10m", "2h"])
def test_long_times(caller, time):
    # Time is the subject: a limit that was read as almost nothing would end this.
    assert caller.sbx("--timeout", time, "sleep", "0.05").status == 0


@pytest.mark.parametrize("time", ["0.05", "50ms", "0.05s", "0.001m"])
def test_short_times(caller, time):
    assert caller.sbx("--timeout", time, "sleep", "600").status == 124


def test_options_end_at_the_command(caller):
    assert caller.sbx("printf", "%s,", "-q", "--help", "--", "", "a b").ok() == "-q,--help,--,,a b,"


def test_help_names_every_flag(caller):
    run = caller.sbx("--help")
    assert run.err == ""
    for flag in ("policy profile set result workspace workspace-mode read write hide network allow "
                 "allow-private memory cpus pids disk timeout user").split():
        assert f"--{flag} " in run.ok().replace("=", " ")
