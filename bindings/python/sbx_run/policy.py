"""Builds a policy from keyword arguments. The library checks every value."""

import errno
import json
import os
import re
from collections.abc import Iterable, Mapping

from ._native import Handle, Text, call, text
from .errors import InvalidError, SandboxError

Settings = Mapping[str, object]

# JSON may hold these bare. YAML refuses them, or takes them for line breaks.
_NOT_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def make_policy(template: str | None = None, policy_file: Text | None = None,
                settings: Settings | None = None, env: Mapping[str, str] | None = None) -> Handle:
    """A template is a profile of the policy file or, where that has none so named, an image."""
    policy = Handle("policy", call("policy_new"))
    profile = None if template == "default" else template
    try:
        call("policy_load", policy, text(policy_file), text(profile))
    except SandboxError as error:
        if not profile or error.code != errno.ENOENT:
            raise
        # If it is the file that is missing or wrong, this fails in the same way.
        call("policy_load", policy, text(policy_file), None)
        call("policy_add", policy, b"image", text(profile))
    change(policy, settings or {})
    for variable in variables(env):
        call("policy_add", policy, b"env", text(variable))
    call("policy_default_to_scratch", policy)
    return policy


def change(policy: Handle, settings: Settings) -> None:
    """JSON is YAML too."""
    for key, value in settings.items():
        encoded = json.dumps(value, ensure_ascii=False, default=os.fsdecode)
        encoded = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)
        call("policy_set", policy, text(key), text(encoded))


def variables(env: Mapping[str, str] | None) -> Iterable[str]:
    for name, value in (env or {}).items():
        if "=" in name:
            raise InvalidError(f"the name {name!r} holds '='")
        yield f"{name}={value}"
