"""The cases of test_agent_kernel.py. They run in the environment that has Agent Kernel."""

import asyncio
import subprocess
import sys
from pathlib import Path

from agentkernel.core import Session
from agentkernel.sandbox import errors
from agentkernel.sandbox.manager import ExecutionManager
from agentkernel.sandbox.model import SandboxPolicy, SandboxPrincipal
from pydantic import BaseModel

from python_case import await_sleepers, cancel, raises, until
from sbx_run import Sandbox
from sbx_run.agent_kernel import SbxConfig, SbxProvider

PRIVATE = {"network.allow_private": "198.51.100.0/24"}
INDEX = {**PRIVATE, "package_install.indexes": "python=http://allowed.test/registry/simple"}
GREEDY = "len(b'x' * (128 << 20))"
AGENT = SandboxPrincipal(subject="tester")


class Install(BaseModel):
    ecosystems: list[str] = ["python"]
    timeout: float | None = None


class ExtendedPolicy(SandboxPolicy):
    """The framework's policy, with the two fields that the provider enforces if they are there."""

    languages: list[str] | None = None
    package_install: Install | None = None


def user(subject, **fields):
    return SandboxPrincipal(mode="user", subject=subject, **fields)


async def create(settings=PRIVATE, principal=AGENT, **policy):
    kind = SandboxPolicy if policy.keys() <= SandboxPolicy.model_fields.keys() else ExtendedPolicy
    provider = SbxProvider(SbxConfig(settings=settings))
    return await provider.create(principal=principal, policy=kind(**policy))


async def works(sandbox, command):
    return (await sandbox.execute_command(command)).exit_code == 0


async def reached(sandbox):
    hosts = ("allowed.test", "allowed.test:8080", "denied.test", "198.51.100.2", "[2001:db8::2]")
    return [host for host in hosts if await works(sandbox, f"curl -fsg -m 10 {host}/small")]


async def case_code_commands_and_files():
    box = await create()
    result = await box.execute_code("x = 1; open('a.txt', 'w').write('made'); print('hi')")
    [file] = result.output_files
    assert (result.stdout, result.exit_code) == ("hi\n", 0)
    assert (file.path, file.content, file.mime_type) == ("a.txt", b"made", "text/plain")
    result = await box.execute_code("print(x); absent")
    assert (result.stdout, result.exit_code) == ("1\n", 1) and "NameError" in result.stderr
    await box.upload_file("b/c", b"\0\xff")
    assert (await box.execute_command("cp b/c d; exit 3")).exit_code == 3
    assert await box.download_file("d") == b"\0\xff"
    with raises(FileNotFoundError):
        await box.download_file("absent")
    for path in ("../tmp/a", "/tmp/a", "b/../../tmp/a", "a\0"):
        with raises(errors.SandboxPolicyError):
            await box.upload_file(path, b"")
        with raises(errors.SandboxPolicyError):
            await box.download_file(path)


async def case_declared_languages_run_and_others_raise():
    box, capabilities = await create(), SbxProvider().capabilities
    programs = {"python": "print(1)", "bash": "echo 1"}
    for language in capabilities.languages:
        result = await box.execute_code(programs.get(language, "console.log(1)"), language)
        assert result.stdout == "1\n"
    with raises(errors.SandboxCapabilityError):
        await box.execute_code("1", "perl")
    with raises(errors.SandboxCapabilityError):
        await box.install_packages(["alpha"], "ruby")
    assert capabilities.policy_network and capabilities.policy_filesystem


async def case_attach_and_destroy():
    provider, box = SbxProvider(), await create()
    same = {"principal": SandboxPrincipal(subject="another"), "policy": SandboxPolicy(timeout=9)}
    await box.execute_code("x = 7")
    await box.close()
    await box.close()
    assert (await (await provider.attach(box.id, **same)).execute_code("print(x)")).stdout == "7\n"
    for other in ({"policy": SandboxPolicy(network_egress="deny")}, {"principal": user("ada")}):
        with raises(errors.SandboxGoneError):
            await provider.attach(box.id, **{**same, **other})
    foreign = await Sandbox.create()
    for name in (box.id[:6], foreign.sandbox_id, "absent", "", "../a"):
        with raises(errors.SandboxGoneError):
            await provider.attach(name, **same)
        await provider.destroy(name)
    assert len(await Sandbox.list()) == 2
    await provider.destroy(box.id)
    await provider.destroy(box.id)
    with raises(errors.SandboxGoneError):
        await provider.attach(box.id, **same)
    with raises(errors.SandboxGoneError):
        await box.execute_code("1")


async def case_a_sandbox_outlives_its_process_but_not_its_idle_time():
    make = "import asyncio, python_provider as p; print(asyncio.run(p.create()).id, end='')"
    made = subprocess.check_output([sys.executable, "-Bc", make], text=True)
    provider = SbxProvider(SbxConfig(idle_timeout=0.2))
    same = {"principal": AGENT, "policy": SandboxPolicy()}
    assert await works(await provider.attach(made, **same), "true")
    await provider.create(**same)

    async def only_the_first_is_left():
        return [info.sandbox_id for info in await Sandbox.list()] == [made]

    await until(only_the_first_is_left)


async def case_egress():
    names = ["allowed.test", "allowed.test:8080"]
    assert await reached(await create()) == [*names, "denied.test"]
    assert await reached(await create({})) == []
    for egress, entries, expected in (
            ("deny", ["allowed.test"], []), ("allowlist", [], []),
            ("allowlist", ["allowed.test"], names),
            ("allowlist", ["198.51.100.0/24", "2001:db8::/64"], ["198.51.100.2", "[2001:db8::2]"])):
        box = await create({**PRIVATE, "network.allow": "denied.test"},
                           network_egress=egress, network_allow=entries)
        assert await reached(box) == expected
    with raises(errors.SandboxPolicyError):
        await create(network_egress="allowlist", network_allow=["http://allowed.test/"])


async def case_host_paths():
    paths = [Path(name).absolute() for name in ("read", "write", "other")]
    for path in paths:
        path.mkdir()
        (path / "file").touch()
    box = await create(fs_allow_read=[str(paths[0])], fs_allow_write=[str(paths[1])])
    assert [await works(box, f"cat {path}/file") for path in paths] == [True, True, False]
    assert [await works(box, f"touch {path}/new") for path in paths] == [False, True, False]
    assert (paths[1] / "new").exists()


async def case_a_timeout_raises_and_like_cancelling_kills():
    box = await create(timeout=0.05)
    view = await Sandbox.connect(box.id)
    for call in (box.execute_command("setsid sleep 600 & wait"),
                 box.execute_code("import os; os.system('sleep 600')", timeout=0.1)):
        with raises(errors.SandboxTimeoutError):
            await call
        await await_sleepers(view, 0)
    task = asyncio.create_task(box.execute_command("sleep 600", timeout=600))
    await await_sleepers(view, 1)
    await cancel(task)
    await await_sleepers(view, 0)


async def case_languages():
    box = await create({"languages": ["bash"]})
    assert await works(box, "true") and not await works(box, "python3 -c 1")
    box = await create(languages=["bash", "node"])
    assert await works(box, "node -e 1") and not await works(box, "python3 -c 1")
    with raises(errors.SandboxPolicyError):
        await box.execute_code("1")
    box = await create(languages=["python"])
    assert (await box.execute_code("1")).exit_code == 0
    with raises(errors.SandboxPolicyError):
        await box.execute_command("true")
    with raises(errors.SandboxPolicyError):
        await (await create(languages=[])).execute_code("1")


async def case_resources_are_declared_only_if_enforced():
    if SbxProvider().capabilities.policy_resources:
        assert await works(await create(cpu=0.5, memory_mb=64), "true")
    else:
        for limit in ({"cpu": 0.5}, {"memory_mb": 64}):
            with raises(errors.SandboxPolicyError):
                await create(**limit)
    assert await works(await create(cpu=0.5, memory_mb=64, strict=False), "true")


async def case_user_mode_is_declared_only_if_enforced():
    if not SbxProvider().capabilities.principal_user:
        with raises(errors.SandboxPolicyError):
            await create(principal=user("nobody"))
        return
    for principal in (user("nobody"), user("ada", credentials={"user": "nobody"})):
        box = await create(principal=principal)
        facts = await (await Sandbox.connect(box.id)).inspect()
        assert facts["principal"] == principal.subject
        assert (await box.execute_command("id -un")).stdout == "nobody\n"
    with raises(errors.SandboxProvisionError, "absent"):
        await create(principal=user("absent"))


async def case_installs():
    box = await create(INDEX, network_egress="deny")
    assert (await box.install_packages(["alpha"])).exit_code == 0
    assert (await box.execute_code("import alpha")).exit_code == 0
    with raises(errors.SandboxPolicyError):
        await box.install_packages(["--user"])
    box = await create({**INDEX, "package_install.ecosystems": []})
    result = await box.install_packages(["alpha"])
    assert result.exit_code == 126 and "package_install" in result.stderr


async def case_installs_by_a_policy_field():
    box = await create({**INDEX, "package_install.ecosystems": []}, package_install=Install())
    assert (await box.install_packages(["alpha"])).exit_code == 0
    for install in (None, Install(ecosystems=["node"])):
        result = await (await create(INDEX, package_install=install)).install_packages(["alpha"])
        assert result.exit_code == 126 and "package_install" in result.stderr
    with raises(errors.SandboxTimeoutError):
        box = await create(INDEX, package_install=Install(timeout=0.1))
        await box.install_packages(["stalls"])


async def case_limits():
    assert SbxProvider().capabilities.policy_resources
    assert (await (await create(memory_mb=512)).execute_code(GREEDY)).exit_code == 0
    box = await create(memory_mb=64, cpu=0.5)
    result = await box.execute_code(GREEDY)
    assert result.exit_code == 137 and "memory" in result.stderr
    assert (await box.execute_command("nproc")).stdout == "1\n"


async def case_manual():
    """The framework reads config.yaml, builds the provider, and attaches for each operation."""
    manager = ExecutionManager.get()
    async with Session("test"):
        await manager.execute(code="x = 6")
        assert (await manager.execute(code="print(x * 7)")).stdout == "42\n"
        await manager.upload("a", b"text")
        await manager.execute(command="cp a b")
        assert await manager.download("b") == b"text"
        [session] = manager.list_sessions()
        sandbox = await Sandbox.connect(session.sandbox_id)
        assert await sandbox.network.allowed() == ["pypi.org:*"]
        await sandbox.kill()
        result = await manager.execute(command="ls")
        assert (result.stdout, result.exit_code) == ("", 0) and "recreated" in result.notice
        await manager.destroy_session(session.sandbox_session_id)
    assert await Sandbox.list() == []
