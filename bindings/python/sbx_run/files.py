"""Files, as a command in the sandbox would see them. Relative paths start at the workspace."""

import ctypes
import errno
import os
import secrets
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._native import Handle, Text, call, call_aside, text
from ._twins import Operation, asynchronous, blocking, synchronous
from .errors import SandboxError, error_for


class _Entry(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("link", ctypes.c_char_p), ("mode", ctypes.c_uint32),
                ("size", ctypes.c_uint64), ("modified_ns", ctypes.c_int64)]


_Visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Entry), ctypes.c_void_p)


@dataclass(frozen=True)
class Entry:
    name: str
    mode: int
    size: int
    modified: float
    link: str | None

    @property
    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Files:
    def __init__(self, sandbox: Handle) -> None:
        self._sandbox = sandbox

    def _read_bytes(self, path: Text, *, limit: int = 1 << 30) -> Operation[bytes]:
        """A command chooses the file's size, so there is a limit; `download` needs none."""
        def read() -> bytes:
            with open(call("file_open", self._sandbox, text(path)), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size > limit:
                    raise error_for(errno.EFBIG, f"{path!r} has {size} bytes, over the limit")
                return file.read(size)

        return (yield from blocking(read))

    def _read(self, path: Text, *, encoding: str = "utf-8") -> Operation[str]:
        return (yield from self._read_bytes(path)).decode(encoding)

    def _write(self, path: Text, content: str | bytes, *, mode: int = 0) -> Operation[None]:
        """Replaces the file at one stroke, and makes its folders."""
        data = content.encode() if isinstance(content, str) else content
        yield from call_aside("file_write", self._sandbox, text(path), data, len(data), mode)

    def _list(self, path: Text = ".") -> Operation[Sequence[Entry]]:
        entries = []

        def visit(pointer: Any, _context: object) -> int:
            entry = pointer.contents
            entries.append(Entry(os.fsdecode(entry.name), entry.mode, entry.size,
                                 entry.modified_ns / 1e9,
                                 None if entry.link is None else os.fsdecode(entry.link)))
            return 0

        yield from call_aside("file_list", self._sandbox, text(path), _Visitor(visit), None)
        return sorted(entries, key=lambda entry: entry.name)

    def _exists(self, path: Text) -> Operation[bool]:
        try:
            yield from call_aside("file_stat", self._sandbox, text(path), ctypes.byref(_Entry()))
        except SandboxError as error:
            if error.code not in (errno.ENOENT, errno.ENOTDIR):
                raise
            return False
        return True

    def _remove(self, path: Text, *, recursive: bool = True) -> Operation[None]:
        yield from call_aside("file_remove", self._sandbox, text(path), recursive)

    def _make_dir(self, path: Text) -> Operation[None]:
        yield from call_aside("file_make_folder", self._sandbox, text(path))

    def _move(self, source: Text, destination: Text) -> Operation[None]:
        yield from call_aside("file_move", self._sandbox, text(source), text(destination))

    def _upload(self, local: Text, path: Text) -> Operation[None]:
        def upload() -> None:
            with open(local, "rb") as file:
                mode = os.fstat(file.fileno()).st_mode & 0o777
                call("file_upload", self._sandbox, text(path), file.fileno(), mode)

        yield from blocking(upload)

    def _download(self, path: Text, local: Text) -> Operation[None]:
        """Replaces `local` once all has arrived, and so follows no link that stands there."""
        def download() -> None:
            folder = os.path.dirname(os.fsdecode(local))
            draft = os.path.join(folder, f".sbx-{secrets.token_hex(8)}")
            with open(draft, "xb") as file:
                try:
                    call("file_download", self._sandbox, text(path), file.fileno())
                    os.replace(draft, local)
                except BaseException:
                    os.unlink(draft)
                    raise

        yield from blocking(download)

    read = asynchronous(_read)
    read_sync = synchronous(_read)
    read_bytes = asynchronous(_read_bytes)
    read_bytes_sync = synchronous(_read_bytes)
    write = asynchronous(_write)
    write_sync = synchronous(_write)
    list = asynchronous(_list)
    list_sync = synchronous(_list)
    exists = asynchronous(_exists)
    exists_sync = synchronous(_exists)
    remove = asynchronous(_remove)
    remove_sync = synchronous(_remove)
    make_dir = asynchronous(_make_dir)
    make_dir_sync = synchronous(_make_dir)
    move = asynchronous(_move)
    move_sync = synchronous(_move)
    upload = asynchronous(_upload)
    upload_sync = synchronous(_upload)
    download = asynchronous(_download)
    download_sync = synchronous(_download)
