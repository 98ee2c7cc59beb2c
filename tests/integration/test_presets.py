"""Presets, with the real package tools and registries on the test host."""

import json
import os

import pytest

from support import ecosystems, servers
from support.testhost import ADDRESS


@pytest.mark.parametrize("name", ecosystems.PROJECTS)
def test_a_project_builds_twice_and_downloads_once(caller, host, name):
    script = ecosystems.PROJECTS[name](caller, host)
    assert caller.inside(script, "--with", name, timeout=120).ok().endswith("works")
    assert any(ecosystems.is_package(line) for line in host.requests())
    caller.outside("rm -rf node_modules site target").ok()
    host.clear_logs()
    assert caller.inside(script, "--with", name, timeout=120).ok().endswith("works")
    assert not any(ecosystems.is_package(line) for line in host.requests())
    assert not caller.works_inside("curl -sf http://denied.test/small", "--with", name)


@pytest.mark.callers("user")
def test_a_cache_starts_as_the_hosts_and_is_each_workspaces_own(caller, host):
    ecosystems.PROJECTS["npm"](caller, host)
    caller.outside("npm cache add alpha").ok()
    offline = "npm install --offline --no-audit --prefix /tmp/a"
    caller.inside(f"{offline} alpha && npm cache add @scope/beta", "--with", "npm").ok()
    assert caller.works_inside(f"{offline} @scope/beta", "--with", "npm")
    other = caller.mkdir(caller.home / "other")
    assert not caller.works_inside(f"{offline} @scope/beta", "--with", "npm", cwd=other)
    assert not caller.works_outside("npm pack --offline --dry-run @scope/beta")
    assert str(other) in caller.run("sbx-ctl", "cache", "ls").ok()
    caller.run("sbx-ctl", "cache", "rm", ".").ok()
    assert not caller.works_inside(f"{offline} @scope/beta", "--with", "npm")


def allowed(caller, *flags):
    status = json.loads(caller.inside("cat $SBX_STATUS", *flags).ok())
    return status["policy"].get("network.allow", [])


@pytest.mark.callers("user")
def test_the_registry_is_asked_for_again_only_when_the_callers_settings_change(caller, host):
    ecosystems.PROJECTS["npm"](caller, host)
    caller.write(".npmrc", "registry=http://denied.test/\n")
    assert allowed(caller, "--with", "npm") == ["allowed.test:80"]
    host.clear_logs()
    assert allowed(caller, "--with", "npm") == ["allowed.test:80"] and not host.requests()
    caller.write(caller.home / ".npmrc",
                 "registry=http://dual.test/\n@a:registry=http://a.wild.test")
    assert sorted(allowed(caller, "--with", "npm")) == ["a.wild.test:80", "dual.test:80"]


@pytest.mark.callers("user")
def test_apt_gets_the_mirrors_of_its_sources(caller, host):
    caller.add_to_host("/etc/apt/sources.list.d",
                       {"a.list": "deb http://allowed.test/debian a main"})
    assert "allowed.test:80" in allowed(caller, "--with", "apt")


@pytest.mark.callers("user")
def test_presets_add_up_and_a_users_own_comes_first(caller):
    caller.write(caller.home / ".config/sbx/presets/github.yaml",
                 "# Ours\nnetwork: {allow: git.example.com}\n")
    found = json.loads(caller.run("sbx-ctl", "presets", "--json").ok())
    assert len(found) == 14 and {"name": "github", "summary": "Ours"}.items() <= found[6].items()
    hosts = allowed(caller, "--with", "github,codex", "--allow", "example.com")
    assert {"git.example.com", "api.openai.com", "example.com"} <= set(hosts)
    assert "github.com" not in hosts
    caller.sbx("--with", "absent", "true").refused("sbx-ctl presets")


def test_an_agent_sees_no_env_file_but_those_in_git(caller):
    caller.write("a/.env", "s3cret"), caller.write(".env.example", "sample")
    caller.outside("git init -q; git add .env.example").ok()
    assert caller.inside("cat a/.env .env.example", "--with", "codex").ok() == "sample"


@pytest.mark.callers("user")
def test_ssh_agent_logs_in_and_signs_with_a_key_that_stays_outside(caller, host):
    port = servers.sshd(host)
    key = caller.write(caller.home / ".ssh/key", (host.folder / "ssh/key").read_text(), 0o600)
    caller.write(caller.home / ".ssh/known_hosts",
                 f"[{ADDRESS}]:{port} {(host.folder / 'ssh/key.pub').read_text()}")
    caller.env["SSH_AUTH_SOCK"] = str(caller.home / "agent")
    caller.start("ssh-agent", "-D", "-a", caller.home / "agent").stdout.readline()
    caller.run("ssh-add", key).ok()
    script, rule = f"ssh -p {port} {ADDRESS} true && test ! -e {key}", f"--allow={ADDRESS}:{port}"
    assert caller.works_inside(script, rule, "--with", "ssh-agent")
    assert not caller.works_inside(script, rule)


@pytest.mark.callers("user")
def test_gpg_agent_signs_and_gives_no_key_away(caller):
    caller.cleanup.callback(caller.run, "gpgconf", "--kill", "all")
    caller.run("gpg", "--batch", "--passphrase", "", "--quick-gen-key", "a@example.com",
               "ed25519").ok()
    caller.write("text", "text")
    assert not caller.works_inside("gpg --batch --sign text")
    caller.inside("gpg --batch --sign text", "--with", "gpg-agent").ok()
    caller.run("gpg", "--verify", "text.gpg").ok()
    caller.inside("gpg --batch --export-secret-keys >key", "--with", "gpg-agent")
    assert os.path.getsize(caller.workspace / "key") == 0
