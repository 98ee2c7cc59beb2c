"""As much of Agent Kernel and pydantic as sbx_run.agent_kernel touches. install() registers it."""

import sys
from types import SimpleNamespace


class BaseModel:
    def __init__(self, **fields):
        vars(self).update(fields)


class Provider:
    def __init__(self, config):
        self._config = config


class Principal(BaseModel):
    mode, subject, credentials, groups = "agent", "tester", {}, []


class OldPolicy(BaseModel):
    network_egress, network_allow = "allow", []
    fs_allow_read, fs_allow_write = [], []
    cpu, memory_mb, timeout, strict = None, None, 120.0, True


class Policy(OldPolicy):
    languages, package_install = None, None


class Install(BaseModel):
    ecosystems, timeout = ["python"], None


class Result(BaseModel):
    stdout, stderr, exit_code, output_files = "", "", 0, []


class SandboxError(Exception):
    pass


errors = SimpleNamespace(SandboxError=SandboxError, **{
    name: type(name, (SandboxError,), {})
    for name in ("SandboxCapabilityError", "SandboxPolicyError", "SandboxTimeoutError",
                 "SandboxProvisionError")})
errors.SandboxGoneError = type("SandboxGoneError", (errors.SandboxProvisionError,), {})
model = SimpleNamespace(
    IsolationTier=SimpleNamespace(CONTAINER="container"), SandboxCapabilities=BaseModel,
    SandboxFile=BaseModel, SandboxResult=Result, SandboxPolicy=Policy, SandboxPrincipal=Principal)


def install():
    base = SimpleNamespace(Sandbox=object, SandboxProvider=Provider)
    sandbox = SimpleNamespace(base=base, errors=errors, model=model)
    sys.modules.update({"agentkernel": SimpleNamespace(sandbox=sandbox),
                        "agentkernel.sandbox": sandbox,
                        "pydantic": SimpleNamespace(BaseModel=BaseModel)})
