"""What operations return."""

import base64
import ctypes
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ._native import Handle, call, take


@dataclass(frozen=True)
class Denial:
    kind: str
    target: str
    rule: str
    count: int
    detail: str | None = None


@dataclass(frozen=True)
class OutputFile:
    """A figure, with its `content`; or a file that code wrote, to be read from its `path`."""

    path: str
    size: int
    mime_type: str | None = None
    content: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Change:
    path: str
    change: str
    protected: bool
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    conflict: str | None = None


@dataclass(frozen=True)
class SandboxInfo:
    sandbox_id: str
    name: str | None
    state: str
    metadata: dict[str, str]
    principal: str | None
    created: float


@dataclass(frozen=True)
class ExecutionResult:
    """`exit_code` is the status that sbx-run would give. `raw` is the whole result, as JSON."""

    exit_code: int
    ended: str
    signal: int | None
    error: str | None
    usage: dict[str, float]
    enforced: list[str]
    unenforced: list[str]
    denials: list[Denial]
    explanation: str
    text: str | None
    exception: dict[str, str] | None
    output_files: list[OutputFile]
    state_lost: bool
    stdout_bytes: bytes
    stderr_bytes: bytes
    raw: dict[str, Any] = field(repr=False)

    @property
    def notes(self) -> list[str]:
        return list(self.raw.get("notes", ()))

    @cached_property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


def _output(result: Handle, stream: int) -> bytes:
    size = ctypes.c_size_t()
    pointer = call("result_output", result, stream, ctypes.byref(size))
    return ctypes.string_at(pointer, size.value)


def _files(raw: dict[str, Any]) -> list[OutputFile]:
    images = [base64.b64decode(figure["data"]) for figure in raw.get("figures", ())]
    return [*(OutputFile(f"figure-{number}.png", len(image), "image/png", image)
              for number, image in enumerate(images, 1)),
            *(OutputFile(f"{file['folder'].rstrip('/')}/{file['name']}", file["size"])
              for file in raw.get("output_files", ()))]


def take_result(pointer: int) -> ExecutionResult:
    result = Handle("result", pointer)
    raw = json.loads(take(call("result_json", result)))
    return ExecutionResult(
        call("result_status", result), raw["ended"], raw["signal"], raw.get("error"), raw["usage"],
        raw["enforced"], raw["unenforced"], [Denial(**denial) for denial in raw["denials"]],
        take(call("result_explain", result)).decode(), raw.get("value"), raw.get("exception"),
        _files(raw), raw.get("state_lost", False), _output(result, 1), _output(result, 2), raw)
