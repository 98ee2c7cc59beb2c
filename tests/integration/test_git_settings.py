"""The caller's harmless git settings apply inside, and no credential shows."""

import pytest

from support.changes import COW, change, ctl
from support.git import git_configuration, host, inside  # noqa: F401
from support.persistent import Box, listed

COMMIT = "git commit -q --allow-empty -m x && git log -1 --format=%an"


@pytest.fixture(autouse=True)
def repository(caller, git_configuration):  # noqa: F811
    host(caller, "repo .")


@pytest.mark.parametrize("path", [".gitconfig", ".config/git/config"])
def test_an_awkward_name_comes_in_whole(caller, path):
    (caller.home / ".gitconfig").unlink()
    caller.write(caller.home / path,
                 '\ufeff[User]\r\n\tName = "Zoë \\"Z\\" #1" ; comment\r\n\temail=z@example.test')
    assert caller.inside(COMMIT).ok() == caller.outside(COMMIT).ok() == 'Zoë "Z" #1'


@pytest.mark.parametrize("setup", [
    "git config user.name Other",
    "git config --global include.path ~/other",
    "git config --global includeIf.gitdir:~/proj/.path other",
    "git config --global includeIf.onbranch:main.path other",
    "git remote add o https://a.test/r; "
    "git config --global 'includeIf.hasconfig:remote.*.url:https://a.test/**.path' other",
    "git config include.path ~/other",
    "export GIT_CONFIG_GLOBAL=~/other",
    "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=User.Name GIT_CONFIG_VALUE_0=Other",
    "export GIT_CONFIG_PARAMETERS=\"'a.b=c' 'user.name'='Other'\"",
])
def test_a_setting_applies_wherever_it_is_made(caller, setup):
    caller.write("../other", "[user]\nname = Other\nemail = o@example.test\n")
    assert host(caller, f"{setup}; {COMMIT}; sbx-run -- sh -c '{COMMIT}'") == "Other\nOther"


@pytest.mark.parametrize("setup", [
    "mkdir -p ~/.config/git; echo .env >~/.config/git/ignore",
    "echo .env >~/list; git config --global core.excludesFile '~/list'",
    "echo .env >~/.ignored; git config core.excludesFile ~/.ignored",
    "echo .env >>.git/info/exclude",
])
def test_git_add_obeys_the_callers_ignore_file(caller, setup):
    host(caller, f"touch .env new; {setup}")
    assert inside(caller, "git add -A; git diff --cached --name-only").ok() == "new"


def test_aliases_and_attributes_apply(caller):
    host(caller, "git config --global alias.eol 'check-attr eol'; mkdir -p ~/.config/git; "
                 "echo 'a eol=crlf' >~/.config/git/attributes")
    assert inside(caller, "git eol a").ok() == "a: eol: crlf"


CREDENTIALS = """git remote add origin https://x:s3cret@allowed.test/r
    git config http.https://allowed.test/.extraheader 'Authorization: s3cret'
    git config url.https://s3cret@allowed.test/.insteadOf https://allowed.test/a
    git config github.token s3cret; git config credential.helper '!echo s3cret'
    echo '# url = https://x:s3cret@allowed.test/old' >>.git/config
    git config include.path ../shared; git config -f shared sendemail.smtpPass s3cret
    git config --global alias.p 'push https://s3cret@allowed.test/r'; git config --global a.b s3cret
    repo ~/lib; git submodule -q add ~/lib dep; git -C dep config http.extraheader s3cret
    git config --add include.path own; git config -f .git/own http.extraheader s3cret
    git init -q child; git -C child remote add origin https://s3cret@allowed.test/c"""
SEARCH = """{ grep -rs s3cre[t] . ~/.gitconfig*; git config -l; git -C dep config -l; } |
    grep -c s3cre[t]"""


@pytest.mark.parametrize("mode", ["rw", "ro", "cow"])
def test_no_credential_shows(caller, mode):
    host(caller, CREDENTIALS)
    assert int(caller.outside(SEARCH).out) > 10
    assert caller.inside(SEARCH, "--workspace-mode", mode).out == "0\n"
    assert caller.inside("git remote get-url origin", "--workspace-mode", mode).ok() == (
        "https://allowed.test/r")
    assert listed(caller) == []


def test_nor_one_that_the_host_adds_meanwhile_or_has_in_etc(caller):
    caller.add_to_host("/etc", {"gitconfig": "[http]\nextraHeader = s3cret\n[a]\nb = c\n"})
    box = Box(caller)
    host(caller, "git remote add origin https://s3cret@allowed.test/r; git config -l | grep s3cret")
    shown = box.sh("git config -l").ok()
    assert "s3cret" not in shown and "a.b=c" in shown and "origin.url" in shown


@pytest.mark.parametrize("mode", ["rw", "cow"])
def test_the_hosts_credentials_and_comments_outlast_the_sandboxs_edits(caller, mode):
    host(caller, CREDENTIALS)
    script = "git remote rename origin up; git config branch.main.remote up"
    if mode == "cow":
        ctl(caller, "apply", change(caller, script)).ok()
    else:
        inside(caller, script).ok()
    assert host(caller, "git remote get-url up; grep -c s3cret .git/config; git config "
                        "branch.main.remote").split() == ["https://x:s3cret@allowed.test/r", "6",
                                                          "up"]


@pytest.mark.parametrize("scope", ["--global", "--local"])
@pytest.mark.parametrize("flags", [(), COW], ids=["rw", "cow"])
def test_it_says_when_a_commit_is_not_signed(caller, scope, flags):
    host(caller, f"ssh-keygen -qf ~/key -N ''; git config {scope} gpg.format ssh; "
                 f"git config {scope} commit.gpgSign true; "
         f"git config {scope} user.signingKey ~/key")
    assert caller.inside("git status", *flags).err.count("signed") == 0
    assert caller.inside(COMMIT, *flags).err.count("not signed") == 1
    run = caller.inside(f"{COMMIT}; git cat-file commit HEAD", "--read", "../key", *flags)
    assert "gpgsig" in run.ok() and "signed" not in run.err
