"""libsbx, through ctypes. The interpreter's lock is released for each call."""

import ctypes
import functools
import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ._twins import Operation, blocking
from .errors import InvalidError, error_for

Text = str | bytes | os.PathLike[str]

# Each function's result and arguments. p is a pointer, s text, i an int, l an int64_t and z a size
# or uint64_t. A closing e is the error, which call() supplies.
_SIGNATURES = """
    host_describe p:e  policy_new p:e  policy_free v:p  policy_load i:psse  policy_set i:psse
    policy_add i:psse  policy_default_to_scratch i:pe
    request_new p:pe  request_new_code p:ssse  request_new_install p:spe  request_free v:p
    request_set_env v:pp  request_set_cwd v:ps  request_set_timeout v:pz  request_set_input v:ppz
    request_set_stream v:pii
    result_free v:p  result_status i:p  result_output p:pip  result_json p:pe  result_explain p:pe
    sandbox_create p:pspie  sandbox_attach p:se  sandbox_fork p:sspie  sandbox_free v:p
    sandbox_id s:p  sandbox_list p:pe  sandbox_inspect p:pe  sandbox_pause i:pe  sandbox_resume i:pe
    sandbox_kill i:pe  sandbox_set_lifetime i:pze  sandbox_policy p:pe  sandbox_update i:ppe
    command_start p:ppe  command_free v:p  command_fd i:p  command_step i:pe  command_wait p:pe
    command_cancel i:pe  command_take_pipe i:pi
    task_start l:ppe  task_follow p:ple  task_signal i:plie  task_read l:plizpzpe
    file_stat i:pspe  file_list i:psppe  file_open i:pse  file_download i:psie
    file_write i:pspzie  file_upload i:psiie  file_make_folder i:pse  file_move i:psse
    file_remove i:psie
    changes_list p:se  changes_patch p:spe  changes_apply p:spe  changes_force p:spe
    changes_discard i:se
    toolbox_new p:e  toolbox_free v:p  toolbox_add_profile i:pspe  toolbox_add_sandbox i:psse
    toolbox_set_patience v:pz  toolbox_describe p:pe  toolbox_call l:psse  toolbox_cancel v:pl
    toolbox_fd i:p  toolbox_next p:pp
"""
_TYPES: dict[str, Any] = {"p": ctypes.c_void_p, "e": ctypes.c_void_p, "s": ctypes.c_char_p,
                          "i": ctypes.c_int, "l": ctypes.c_int64, "z": ctypes.c_uint64, "v": None}


class _Error(ctypes.Structure):
    _fields_ = [("code", ctypes.c_int), ("message", ctypes.c_char * 1020)]


def _load() -> dict[str, tuple[Any, str]]:
    """A wheel has the library inside it, a prefix in its lib, a system in the usual place."""
    here = Path(__file__).resolve()
    places = [here.parent / "native/lib", *here.parents[3:4]]
    found = [path for place in places if (path := place / "libsbx.so.0").exists()]
    library = ctypes.CDLL(str(found[0]) if found else "libsbx.so.0")
    words = _SIGNATURES.split()
    functions = {}
    for name, signature in zip(words[::2], words[1::2]):
        function = getattr(library, f"sbx_{name}")
        function.restype = _TYPES[signature[0]]
        function.argtypes = [_TYPES[letter] for letter in signature[2:]]
        functions[name] = function, signature
    return functions


_FUNCTIONS = _load()
_free = ctypes.CDLL(None).free
_free.argtypes = [ctypes.c_void_p]


def call(name: str, *arguments: object) -> Any:
    function, signature = _FUNCTIONS[name]
    if signature[-1] != "e":
        return function(*arguments)
    error = _Error()
    result = function(*arguments, ctypes.byref(error))
    if result is None or (signature[0] != "p" and result < 0):
        raise error_for(error.code, error.message.decode(errors="replace"))
    return result


class Handle:
    """An object of the library's. `needs` lives at least as long."""

    def __init__(self, kind: str, pointer: int, needs: object = None) -> None:
        self._as_parameter_ = ctypes.c_void_p(pointer)
        self.close = weakref.finalize(self, _release, kind, pointer, needs, os.getpid())
        self.close.atexit = False


def _release(kind: str, pointer: int, _needs: object, owner: int) -> None:
    # In a forked child, freeing a command would cancel the parent's.
    if os.getpid() == owner:
        call(f"{kind}_free", pointer)


def take(pointer: int, size: int = -1) -> bytes:
    """Bytes that the library has allocated."""
    try:
        return ctypes.string_at(pointer, size)
    finally:
        _free(pointer)


def text(value: Text | None) -> bytes | None:
    encoded = None if value is None else os.fsencode(value)
    if encoded and b"\0" in encoded:
        raise InvalidError(f"{value!r:.80} holds a NUL")
    return encoded


def vector(values: Iterable[Text]) -> object:
    encoded = [text(value) for value in values]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


def milliseconds(seconds: float | None) -> int:
    if seconds is not None and not 0 < seconds < 1e12:
        raise InvalidError(f"a time must be above zero, or None; not {seconds}")
    return 0 if seconds is None else max(1, round(seconds * 1000))


def call_aside(name: str, *arguments: object) -> Operation[None]:
    """For a call that blocks, and that returns nothing but its failure."""
    yield from blocking(functools.partial(call, name, *arguments))
