"""Four real coding agents, each under its preset, with a mock model and a private registry."""

import json
import os
import re
from pathlib import Path

import pytest

from support import linux, manuals, persistent, registry, servers
from support.testhost import RANGE

pytestmark = pytest.mark.callers("user")

MODEL = "http://allowed.test:8090"
CODEX = ["codex", "exec", "-c", "model_provider=mock", "-c", "model=mock", "-c",
         f'model_providers.mock={{name="mock", base_url="{MODEL}/v1", env_key="OPENAI_API_KEY"}}']
OPENCODE = {"provider": {"anthropic": {"options": {"baseURL": f"{MODEL}/v1"}}},
            "model": "anthropic/claude-sonnet-4-5", "permission": {"bash": "allow"}}
GEMINI = json.dumps({"security": {"auth": {"selectedType": "gemini-api-key"}}})

# Its command, what makes it go on with its last session, and the caller's variables.
AGENTS = {
    "claude": (["claude", "--dangerously-skip-permissions", "-p"], ["--continue"],
               {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": MODEL}),
    "codex": ([*CODEX, "--sandbox", "danger-full-access"], ["resume", "--last"],
              {"OPENAI_API_KEY": "key"}),
    "gemini": (["gemini", "--yolo", "--skip-trust", "--model", "gemini-2.5-flash"],
               ["--resume", "latest", "-p"],
               {"GEMINI_API_KEY": "key", "GOOGLE_GEMINI_BASE_URL": MODEL}),
    "opencode": (["opencode", "run"], ["--continue"], {"ANTHROPIC_API_KEY": "key"}),
}


def tool_results(host):
    return re.findall(r'"(?:tool_result|function_call_output|functionResponse)".{0,900}',
                      (host.folder / "model.log").read_text())


@pytest.fixture
def agents(caller, host):
    """Puts them on the caller's PATH, as `npm install --global` does. Gives sbx-run's options."""
    installed = Path(os.environ.get("SBX_AGENTS", Path(__file__).parents[2] / "build/agents"))
    assert (installed / "version").exists(), f"run tests/support/agents {installed}"
    prefix = caller.mkdir(caller.home / ".npm-global")
    linux.mount(installed, prefix, "", linux.MS_BIND)
    caller.cleanup.callback(linux.unmount, prefix)
    caller.env["PATH"] = f"{prefix}/bin:{caller.env['PATH']}"
    caller.write(caller.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    caller.outside("git init -q -b main").ok()
    (host.folder / "model.log").write_text("")
    return ["--allow", f"allowed.test:{servers.model(host)}", "--allow-private", RANGE]


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_installs_commits_pushes_and_remembers(caller, host, agents, name):
    command, again, env = AGENTS[name]
    registry.publish(host)
    port = servers.git_daemon(host)
    host.run("git", "init", "-q", "--bare", f"git/{name}")
    caller.write(caller.home / ".npmrc", f"registry={registry.NPM_INDEX}\n")
    caller.write(".env", "KEY=s3cret\n")
    caller.write(".gitignore", ".env\nnode_modules\n")
    caller.write("opencode.json", json.dumps(OPENCODE))
    caller.write("task.sh", "set -e; cat .env; npm install --no-audit alpha; git add -A\n"
                            "git commit -qm 'Add alpha'; git push -u origin main; echo pushed-$?\n")
    caller.outside(f"git remote add origin git://allowed.test/{name}").ok()
    flags = ["--with", f"{name},npm", *agents, "--allow", f"allowed.test:{port}", "--"]
    log = host.folder / "model.log"

    if name == "gemini":
        caller.inside(f"mkdir ~/.gemini; echo '{GEMINI}' >~/.gemini/settings.json",
                      "--with", name).ok()
    first = ["-p"] if name == "gemini" else []
    assert "all done" in caller.sbx(*flags, *command, *first, "marker-7", env=env, timeout=120).ok()
    assert "pushed-0" in log.read_text() and "s3cret" not in log.read_text(), tool_results(host)
    assert "alpha" in caller.outside("git show origin/main:package.json").ok()
    assert caller.outside("git ls-remote origin main").ok().startswith(
        caller.outside("git rev-parse @{upstream}").ok())

    log.write_text("")
    caller.sbx(*flags, *command, *again, "go on", env=env, timeout=120).ok()
    assert "marker-7" in log.read_text()
    assert not list(caller.home.glob(f".{name}*"))


CLAUDE_SANDBOX = json.dumps({"sandbox": {"enabled": True, "failIfUnavailable": True}})


def check_own_sandbox(caller, host, agents, name, command):
    caller.write("task.sh", "touch a ~/outside; mv a b; sleep .5\n"
                            "readlink /proc/self/ns/mnt >inner\n")
    script = 'readlink /proc/self/ns/mnt >outer; "$@" task; test ! -e ~/outside'
    run = caller.sbx("--with", name, *agents, "--", "sh", "-c", script, "-", *command,
                     env=AGENTS[name][2], timeout=120)
    run.ok()
    assert (caller.workspace / "b").exists(), (run.err, tool_results(host))
    assert (caller.workspace / "inner").read_text() != (caller.workspace / "outer").read_text()
    assert "aside" not in run.err and not persistent.listed(caller), run.err
    changed = caller.outside("git status --porcelain | cut -c4- | xargs").ok()
    assert changed == "b inner outer task.sh"


def test_claudes_own_sandbox_works(caller, host, agents):
    check_own_sandbox(caller, host, agents, "claude",
                      ["claude", "--settings", CLAUDE_SANDBOX, "--allowedTools=Bash", "-p"])


@pytest.mark.callers("root", "user")
def test_codexs_own_sandbox_works(caller, host, agents):
    check_own_sandbox(caller, host, agents, "codex", [*CODEX, "--sandbox", "workspace-write"])


def test_the_manuals_command(caller, agents):
    line = manuals.example("docs/agents.md", "--with").strip()
    assert "Claude Code" in caller.outside(f"{line} --version", timeout=60).ok()
