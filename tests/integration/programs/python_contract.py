"""Agent Kernel's own suite for sandbox providers, which test_agent_kernel.py gives to pytest."""

import pytest
from agentkernel.sandbox.testing import SandboxProviderContract

from python_case import kill_sandboxes
from python_provider import INDEX
from sbx_run.agent_kernel import SbxConfig, SbxProvider


class TestContract(SandboxProviderContract):
    @pytest.fixture
    def provider(self):
        provider = SbxProvider(SbxConfig(settings=INDEX))
        # The suite tries only what is declared.
        declared = provider.capabilities
        assert declared.shell and declared.files and declared.attach and declared.package_install
        yield provider
        kill_sandboxes()
