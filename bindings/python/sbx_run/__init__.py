"""Rootless Linux sandboxes for code that nobody has read. A thin layer over libsbx."""

from .agent import Toolbox
from .commands import Output, Process
from .errors import (ConflictError, InvalidError, SandboxError, SandboxExpiredError,
                     SandboxNotFoundError)
from .files import Entry
from .results import Change, Denial, ExecutionResult, OutputFile, SandboxInfo
from .sandbox import Sandbox, describe_host, run, run_sync

__all__ = [
    "Change", "ConflictError", "Denial", "Entry", "ExecutionResult", "InvalidError", "Output",
    "OutputFile", "Process", "Sandbox", "SandboxError", "SandboxExpiredError", "SandboxInfo",
    "SandboxNotFoundError", "Toolbox", "describe_host", "run", "run_sync",
]
