"""A sandbox provider for Agent Kernel. A profile's `type` is sbx_run.agent_kernel.SbxProvider."""

import contextlib
import hashlib
import json
import mimetypes
import os
import posixpath
from collections.abc import Iterator
from typing import Any

from agentkernel.sandbox import base, errors, model
from pydantic import BaseModel

from .errors import InvalidError, SandboxError, SandboxNotFoundError
from .results import ExecutionResult
from .sandbox import Sandbox, describe_host

WORKSPACE = "/workspace"
# The framework's names, and ours for them.
LANGUAGES = {"python": "python", "javascript": "javascript", "node": "javascript", "bash": "bash"}
ECOSYSTEMS = ["python", "node"]
MOST_FILE_BYTES = 8 << 20
POLICY_LABEL = "agent-kernel.policy"


class SbxConfig(BaseModel):
    """A profile's `params`. `settings` has any sbx policy keys; the framework's come after."""

    model_config = {"extra": "forbid"}

    template: str = "default"
    policy_file: str | None = None
    idle_timeout: float = 3600
    settings: dict[str, Any] = {}


@contextlib.contextmanager
def _translated(otherwise: type[Exception]) -> Iterator[None]:
    try:
        yield
    except SandboxNotFoundError as error:
        raise errors.SandboxGoneError(str(error)) from error
    except (InvalidError, PermissionError) as error:
        raise errors.SandboxPolicyError(str(error)) from error
    except SandboxError as error:
        if isinstance(error, otherwise):
            raise
        raise errors.SandboxProvisionError(str(error)) from error


def _rule(entry: str) -> str:
    """The framework's entries have no ports, so each opens them all."""
    return f"[{entry}]:*" if ":" in entry else f"{entry}:*"


def _settings(principal: Any, policy: Any) -> dict[str, object]:
    settings: dict[str, object] = {
        "identity.principal": principal.subject,
        "network.egress": policy.network_egress,
        "network.allow": [_rule(entry) for entry in policy.network_allow
                          if policy.network_egress == "allowlist"],
        "strict": policy.strict,
    }
    if policy.fs_allow_read:
        settings["filesystem.read"] = policy.fs_allow_read
    if policy.fs_allow_write:
        settings["filesystem.write"] = policy.fs_allow_write
    if policy.cpu is not None:
        settings["limits.cpus"] = f"{policy.cpu:.3f}"
    if policy.memory_mb is not None:
        settings["limits.memory"] = f"{policy.memory_mb}M"
    if principal.mode == "user":
        settings["identity.user"] = principal.credentials.get("user", principal.subject)
    if getattr(policy, "languages", None) is not None:
        settings["languages"] = [LANGUAGES.get(name, name) for name in policy.languages]
    if hasattr(policy, "package_install"):
        permitted = getattr(policy.package_install, "ecosystems", [])
        settings["package_install.ecosystems"] = [name for name in permitted if name in ECOSYSTEMS]
    settings["package_install.timeout"] = "none"
    return settings


def _fingerprint(principal: Any, policy: Any) -> str:
    """Of all that is fixed when a sandbox is made. Agents may share one; users may not."""
    settings = _settings(principal, policy)
    del settings["identity.principal"]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


class SbxSandbox(base.Sandbox):
    def __init__(self, sandbox: Sandbox, policy: Any) -> None:
        self.id = sandbox.sandbox_id
        self._sandbox = sandbox
        self._policy = policy

    async def _convert(self, result: ExecutionResult) -> Any:
        if result.ended == "timeout":
            raise errors.SandboxTimeoutError(result.explanation.strip())
        if result.ended == "error" and any(d.kind == "operation" for d in result.denials):
            raise errors.SandboxPolicyError(result.explanation.strip())
        files, room = [], MOST_FILE_BYTES
        for file in result.output_files:
            with contextlib.suppress(SandboxError):
                content = file.content or await self._sandbox.files.read_bytes(
                    file.path, limit=room)
                room = max(0, room - len(content))
                files.append(model.SandboxFile(
                    path=posixpath.basename(file.path), content=content,
                    mime_type=mimetypes.guess_type(file.path)[0] or "application/octet-stream"))
        return model.SandboxResult(stdout=result.stdout, stderr=result.stderr + result.explanation,
                                   exit_code=result.exit_code, output_files=files)

    async def execute_code(self, code: str, language: str = "python",
                           timeout: float | None = None) -> Any:
        if language not in LANGUAGES:
            raise errors.SandboxCapabilityError(type(self).__name__, f"language:{language}")
        with _translated(FileNotFoundError):
            return await self._convert(await self._sandbox.run_code(
                code, LANGUAGES[language], timeout=timeout or self._policy.timeout))

    async def execute_command(self, command: str, timeout: float | None = None) -> Any:
        return await self.execute_code(command, "bash", timeout)

    async def install_packages(self, packages: list[str], ecosystem: str = "python",
                               timeout: float | None = None) -> Any:
        """One that the policy does not permit is a failed install, which says why."""
        if ecosystem not in ECOSYSTEMS:
            raise errors.SandboxCapabilityError(
                type(self).__name__, f"package_ecosystem:{ecosystem}")
        own = getattr(getattr(self._policy, "package_install", None), "timeout", None)
        with _translated(FileNotFoundError):
            result = await self._sandbox.install(packages, ecosystem,
                                                 timeout=timeout or own or self._policy.timeout)
            if result.ended == "error":
                return model.SandboxResult(stderr=result.explanation, exit_code=result.exit_code)
            return await self._convert(result)

    @staticmethod
    def _inside(path: str) -> str:
        whole = posixpath.normpath(posixpath.join(WORKSPACE, path))
        if not whole.startswith(f"{WORKSPACE}/"):
            raise errors.SandboxPolicyError(f"{path!r} is outside the workspace")
        return whole

    async def upload_file(self, path: str, content: bytes) -> None:
        with _translated(FileNotFoundError):
            await self._sandbox.files.write(self._inside(path), content)

    async def download_file(self, path: str) -> bytes:
        with _translated(FileNotFoundError):
            return await self._sandbox.files.read_bytes(self._inside(path))

    async def close(self) -> None:
        """The sandbox stays for `attach`, until it is destroyed or has been idle too long."""


def _capabilities(controls: dict[str, Any]) -> Any:
    def has(*names: str) -> bool:
        return all(controls.get(name, {}).get("available", False) for name in names)

    return model.SandboxCapabilities(
        isolation=model.IsolationTier.CONTAINER, languages=[*LANGUAGES], shell=True, files=True,
        stateful=True, attach=True, package_install=has("allowlist"),
        package_ecosystems=ECOSYSTEMS if has("allowlist") else [],
        principal_user=has("sandbox") and os.geteuid() == 0, policy_network=has("allowlist"),
        policy_filesystem=has("sandbox"), policy_resources=has("memory", "cpus"))


async def _find(sandbox_id: str) -> tuple[Sandbox, str]:
    """A sandbox and its fingerprint. A prefix, a name or another program's sandbox is not found."""
    sandbox = await Sandbox.connect(sandbox_id)
    labels = (await sandbox.inspect())["labels"]
    if sandbox.sandbox_id != sandbox_id or POLICY_LABEL not in labels:
        raise SandboxNotFoundError(f"this provider made no sandbox {sandbox_id!r}")
    return sandbox, labels[POLICY_LABEL]


class SbxProvider(base.SandboxProvider):
    config_model = SbxConfig
    # An instance replaces this by what the host has shown that it can enforce.
    capabilities = _capabilities({})

    def __init__(self, config: SbxConfig | None = None) -> None:
        self._params = config or SbxConfig()
        super().__init__(self._params)
        self.capabilities = _capabilities(describe_host()["controls"])

    async def create(self, *, principal: Any, policy: Any) -> SbxSandbox:
        settings = {"limits.idle": self._params.idle_timeout,
                    "package_install.ecosystems": ECOSYSTEMS, **self._params.settings,
                    **_settings(principal, policy), "workspace.at": WORKSPACE}
        with _translated(errors.SandboxError):
            sandbox = await Sandbox.create(
                self._params.template, None,
                metadata={POLICY_LABEL: _fingerprint(principal, policy)},
                policy=settings, policy_file=self._params.policy_file)
        return SbxSandbox(sandbox, policy)

    async def attach(self, sandbox_id: str, *, principal: Any, policy: Any) -> SbxSandbox:
        """One that was made under another policy counts as gone, so that a new one is made."""
        with _translated(errors.SandboxError):
            sandbox, fingerprint = await _find(sandbox_id)
        if fingerprint != _fingerprint(principal, policy):
            raise errors.SandboxGoneError(f"{sandbox_id} was made for another policy or user")
        return SbxSandbox(sandbox, policy)

    async def destroy(self, sandbox_id: str) -> None:
        with contextlib.suppress(SandboxNotFoundError):
            sandbox, _ = await _find(sandbox_id)
            await sandbox.kill()
