"""The caller's tools and settings work inside, and the caller's credentials stay outside."""

import json
import os
import signal
import subprocess

import pytest

from support import images, machine
from support.persistent import Box
from support.testhost import RANGE
from support.timing import wait_until


def program(caller, path, text):
    return caller.write(caller.home / path, f"#!/bin/sh\n{text}\n", 0o755)


def link(caller, path, target):
    path = caller.mkdir((caller.home / path).parent) / os.path.basename(path)
    path.symlink_to(target)
    os.lchown(path, caller.uid, caller.gid)


def put_on_path(caller, path):
    caller.env["PATH"] = f"{caller.home / path}:{caller.env['PATH']}"


def test_a_symlink_on_path_brings_its_install_tree(caller):
    program(caller, ".local/share/tool/versions/1/tool", 'cat "$(dirname "$(realpath "$0")")/data"')
    caller.write(caller.home / ".local/share/tool/versions/1/data", "mine")
    caller.write(caller.home / ".local/share/tool/token", "s3cret")
    link(caller, ".local/bin/tool", "../share/tool/versions/1/tool")
    put_on_path(caller, ".local/bin")
    assert caller.inside("tool; grep -rs s3cret ~; true").ok() == "mine"


def test_a_conda_prefix_shows_whole(caller):
    caller.mkdir(caller.home / "envs/a/conda-meta")
    program(caller, "envs/a/go/bin/go", "cat ~/envs/a/ssl/cert.pem")
    caller.write(caller.home / "envs/a/ssl/cert.pem", "conda's")
    link(caller, "envs/a/bin/go", "../go/bin/go")
    put_on_path(caller, "envs/a/bin")
    assert caller.sbx("go").ok() == "conda's"


@pytest.mark.parametrize("shims, real", [
    (".local/share/mise/shims", ".local/share/mise/installs/tool/1/bin/tool"),
    (".asdf/shims", ".asdf/installs/tool/1/bin/tool"),
    ("bin", ".cache/ms-playwright/chromium-1/chrome-linux/chrome"),
])
def test_shims_and_browsers_find_their_programs(caller, shims, real):
    program(caller, f"{shims}/tool", f"exec {program(caller, real, 'echo ran')}")
    put_on_path(caller, shims)
    assert caller.sbx("tool").ok() == "ran"


def test_a_symlink_in_another_project_is_not_followed(caller):
    private = program(caller, "private/bin/tool", "echo s3cret")
    link(caller, "other/.venv/bin/tool", private)
    put_on_path(caller, "other/.venv/bin")
    assert caller.works_outside("tool") and not caller.works_inside("tool")


SETTINGS = {
    ".npmrc": "registry=https://kept.test/\n//kept.test/:_authToken=s3cret\n",
    ".nvm/versions/node/v20/etc/npmrc": "\ufeffregistry=https://kept.test/\r\n_auth = s3cret\r\n",
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:s3cret@kept.test/simple\n",
    ".config/uv/uv.toml": '[[index]]\nurl = "https://s3cret@kept.test/simple"\n',
    ".cargo/config.toml": '[registries.a]\nindex = "https://kept.test/"\ntoken = "s3cret"\n',
    ".config/go/env": "GOPROXY=https://me:s3cret@kept.test,direct\n",
    ".m2/settings.xml": "<settings><servers><server><password>s3cret</password></server></servers>"
                        "<mirrors><mirror><url>https://kept.test/</url></mirror></mirrors>"
                        "</settings>",
    ".condarc": "channels:\n  - https://kept.test/t/s3cret-0123456789abcdef/main\n",
}


@pytest.mark.parametrize("flags", [[], ["--home", "kept"]], ids=["private", "lasting"])
def test_settings_apply_without_their_credentials(caller, flags):
    for path, text in SETTINGS.items():
        caller.write(caller.home / path, text)
    caller.add_to_host("/etc/uv", {"uv.toml": SETTINGS[".config/uv/uv.toml"]})
    env = {"PIP_EXTRA_INDEX_URL": "https://a:s3cret@kept.test/", "NPM_CONFIG__AUTH": "s3cret"}
    script = (f"cd; grep -L kept.test {' '.join(SETTINGS)}; "
              "(env; grep -r . ~ /etc/uv) | grep -c s3cret")
    assert caller.outside(script, env=env).out == "12\n"
    assert caller.inside(script, *flags, env=env).out == "0\n"
    assert caller.inside("npm config get registry", *flags).ok() == "https://kept.test/"


def test_a_ca_bundle_is_trusted_without_its_key(caller, host):
    bundle = caller.write(caller.home / "corp.pem",
                          host.ca_pem.read_text() + (host.folder / "key.pem").read_text())
    env = {"CURL_CA_BUNDLE": str(bundle), "TZ": "Asia/Tokyo", "EDITOR": "ed", "COLORTERM": "24bit"}
    script = ("curl -s https://allowed.test/small; grep -c KEY ~/corp.pem; "
              "echo $TZ $EDITOR $COLORTERM")
    run = caller.inside(script, "--allow", "allowed.test", "--allow-private", RANGE, env=env)
    assert run.ok() == "hello\n0\nAsia/Tokyo ed 24bit"


def test_tools_are_installed_privately_and_last_in_a_named_home(caller):
    program(caller, ".local/bin/old", "echo old")
    put_on_path(caller, ".local/bin")
    caller.write("tool/package.json", '{"name": "tool", "version": "1.0.0", "bin": {"new": "a"}}')
    caller.write("tool/a", "#!/bin/sh\necho new", 0o755)
    install = "npm install -g --silent ./tool && old && new"
    assert caller.inside(install).ok() == "old\nnew"
    assert not caller.works_inside("new")
    caller.inside(install, "--home", "a").ok()
    program(caller, ".local/bin/later", "echo later")
    assert caller.inside("new; later", "--home", "a").ok() == "new\nlater"
    assert not caller.works_outside("new")


def test_a_home_lasts_until_it_is_removed(caller):
    caller.inside("echo login >~/.token", "--home", "a").ok()
    assert caller.inside("cat ~/.token", "--home", "a").ok() == "login"
    assert not caller.works_inside("cat ~/.token", "--home", "b")
    box = Box(caller, "--home", "a")
    homes = json.loads(box.ctl("home", "ls", "--json").ok())
    assert [(home["name"], home["in_use"]) for home in homes] == [("a", True), ("b", False)]
    assert "end it first" in box.ctl("home", "rm", "a").err
    box.do("kill").ok()
    box.ctl("home", "rm", "a").ok()
    assert not caller.works_inside("cat ~/.token", "--home", "a")


def test_what_a_run_leaves_in_a_home_neither_escapes_nor_stops_the_next(caller):
    victim = caller.mkdir(caller.home / "victim")
    caller.inside(f"ln -s {victim} ~/.config; ln -s {victim}/npmrc ~/.npmrc", "--home", "a").ok()
    caller.write(caller.home / ".config/pip/pip.conf", "[global]\ntimeout = 9\n")
    caller.write(caller.home / ".npmrc", "fund=false\n")
    assert "timeout" in caller.inside("cat ~/.config/pip/pip.conf", "--home", "a").ok()
    assert not list(victim.iterdir())


@pytest.mark.parametrize("script, want", [
    ("dpkg-query -W -f '${Package}' bash", "bash"),
    ("ls /sys/class/net; cat /sys/class/net/lo/mtu", "lo\n65536"),
    ("touch /var/run/postgresql/.s.PGSQL.5432.lock && echo made", "made"),
    ("ssh -G example.com | grep ^port", "port 2200"),
])
def test_the_system_is_as_programs_expect(caller, script, want):
    caller.add_to_host("/etc/ssh/ssh_config.d", {"a.conf": "Port 2200\n"})
    assert caller.inside(script).ok() == want


def test_a_workspace_that_was_entered_through_a_symlink_has_that_path_too(caller):
    caller.write(caller.home / "disk/p/f", "here")
    link(caller, "src", "disk")
    assert caller.outside("cd ~/src/p; sbx-run cat ~/src/p/f").ok() == "here"


def test_work_beside_the_workspace_is_refused_or_its_loss_is_told(caller):
    script = "mkdir ../report && echo work >../report/f"
    assert f"sbx-run: {caller.home}/report was saved outside" in caller.inside(script).err
    assert caller.inside("mkdir ../.cache ../empty").err == ""
    assert caller.inside("echo work | tee ../a ../b").err.count("was saved outside") == 2
    assert not caller.works_inside(script, cwd=caller.mkdir(caller.home / "src/a"))


def test_patterns_and_variables_serve_any_project(caller):
    for path in (".env.local", "a/b/.env", "a/b/kept", "../data/f"):
        caller.write(path, path + "\n")
    policy = caller.write(caller.home / "policy.yaml", """filesystem:
      hide: ['.env*', '**/.env', '${WORKSPACE}/absent']
      read: ['${DATA}', {path: '${UNSET}/a', optional: true}, {path: ~/absent, optional: true}]""")
    run = caller.inside("cat .env.local a/b/.env a/b/kept ../data/f", "--policy", policy,
                        env={"DATA": str(caller.home / "data")})
    assert run.out == "a/b/kept\n../data/f\n"
    caller.sbx("--policy", policy, "true").refused("DATA has no value")


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_a_granted_file_follows_the_hosts_replacement(caller, flag):
    path = caller.write(caller.home / "token", "old")
    is_new = caller.asker(f"grep new {path}", flag, path)
    assert not is_new()
    for text in ("new", "old", "new"):
        os.replace(caller.write(caller.home / "draft", text), path)
        wait_until(lambda: is_new() == (text == "new"), "the replacement")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the program is for x86")
def test_a_32_bit_program_is_named(caller):
    caller.write("a.s", ".globl _start\n_start: mov $1,%eax; xor %ebx,%ebx; int $0x80\n")
    caller.outside("as --32 a.s -o a.o && ld -m elf_i386 a.o -o a").ok()
    if caller.outside("./a").status:
        pytest.skip("this kernel runs no 32-bit program")
    run = caller.sbx("./a")
    assert run.status == 128 + signal.SIGSEGV and "a 32-bit program" in run.err


@pytest.mark.parametrize("flags", [[], ["--allow", "allowed.test"], ["--with", "npm"]])
def test_a_run_leaves_no_zombie_where_nobody_reaps(caller, flags):
    source = ("import ctypes, os, subprocess, sys, time; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)\n"
              "subprocess.run(sys.argv[1:], check=True); time.sleep(.2)\n"
              "print(open(f'/proc/self/task/{os.getpid()}/children').read().split())")
    assert caller.run("python3", "-c", source, "sbx-run", *flags, "true").ok() == "[]"
    assert caller.run("python3", "-c", source, "sh", "-c", "true &").ok() != "[]"


def test_doctor_says_the_same_in_any_directory(caller):
    answers = {caller.run("sbx-ctl", "doctor", cwd=where).out for where in (".", "..", "/")}
    assert len(answers) == 1 and "workspace  yes" in answers.pop()
    assert not list(caller.home.glob(".sbx*"))


@pytest.mark.callers("user")
@pytest.mark.parametrize("has_range", [False, True])
def test_the_hosts_group_0_does_not_come_along(caller, has_range):
    if not machine.STARTED_BY_ROOT:
        pytest.skip("only root can give a user group 0")
    if has_range:
        images.give_id_range(caller)
    secret = caller.write("secret", "s3cret", 0o040)
    os.chown(secret, 0, 0)

    def run(*argv):
        return subprocess.run(argv, user=caller.uid, group=caller.gid, extra_groups=[0], text=True,
                              env=caller.env, cwd=caller.workspace, capture_output=True)

    assert run("cat", "secret").stdout == "s3cret"
    inside = run("sbx-run", "cat", "secret")
    assert ("Permission denied" if has_range else "group 0") in inside.stderr and not inside.stdout


def test_a_home_keeps_its_tools_when_the_host_gains_the_same_directory(caller):
    caller.inside("mkdir -p ~/.cargo/bin; echo own >~/.cargo/bin/a", "--home", "h").ok()
    caller.write(caller.home / ".cargo/bin/b", "host")
    assert caller.inside("cd ~/.cargo/bin; cat a b", "--home", "h").ok() == "own\nhost"
    assert not (caller.home / ".cargo/bin/a").exists()


def test_a_file_of_constraints_comes_with_its_variable(caller):
    path = caller.write(caller.home / "c.txt", "google-auth==2\na @ https://u:s3cret@r.test/a")
    shown = caller.inside("cat $PIP_CONSTRAINT", env={"PIP_CONSTRAINT": str(path)}).ok()
    assert shown == "google-auth==2\na @ https://r.test/a"
