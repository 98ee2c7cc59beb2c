"""What goes wrong with sbx itself. A program that fails is a result, not one of these."""

import errno


class SandboxError(Exception):
    """`code` is an errno value, or one of the library's own."""

    code = 0


class SandboxNotFoundError(SandboxError):
    """No sandbox has this id or name."""


class SandboxExpiredError(SandboxNotFoundError):
    """One had, and the message says why it ended."""


class InvalidError(SandboxError, ValueError):
    """A policy or a request makes no sense, or cannot be enforced on this host."""


class ConflictError(SandboxError):
    """The host has changed what `apply` was to change."""


class _Missing(SandboxError, FileNotFoundError):
    pass


class _Forbidden(SandboxError, PermissionError):
    pass


_BY_CODE: dict[int, type[SandboxError]] = {
    1000: SandboxNotFoundError,
    1001: SandboxExpiredError,
    errno.EINVAL: InvalidError,
    errno.ENOTSUP: InvalidError,
    errno.E2BIG: InvalidError,
    errno.ESTALE: ConflictError,
    errno.ENOENT: _Missing,
    errno.EACCES: _Forbidden,
    errno.EPERM: _Forbidden,
    errno.EROFS: _Forbidden,
}


def error_for(code: int, message: str) -> SandboxError:
    error = _BY_CODE.get(code, SandboxError)(message)
    error.code = code
    return error
