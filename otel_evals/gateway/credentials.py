"""Credentials: names for environment variables. A key is read when it is needed, and never kept."""

import os
import re
from collections.abc import Mapping

from otel_evals.errors import InvalidInput
from otel_evals.gateway.failures import GatewayError

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NAME = re.compile(r"[\w. -]{1,64}")
_KEY = re.compile(r"^(sk-|AIza)|(?=[A-Za-z]*\d)[A-Za-z\d]{20}")
_configured: dict[str, str] = {}


def configure_credentials(variables: Mapping[str, str]) -> None:
    """Say which environment variable holds the key of each `credential="name"`.

    This replaces what was configured before.
    """
    global _configured
    for name, variable in variables.items():
        if not _VARIABLE.fullmatch(variable) or _KEY.search(variable):
            raise InvalidInput(
                f"Credential {name!r} must be the name of an environment variable, not a key."
            )
    _configured = dict(variables)


def checked_name(credential: str) -> str:
    """A name is stored with scores and shown in errors, so a key must not pass for one."""
    if (
        not isinstance(credential, str)
        or not _NAME.fullmatch(credential)
        or _KEY.search(credential)
    ):
        raise InvalidInput(
            "credential takes a name, not a key. Put the key in an environment variable:"
            ' credential="team" reads OTEL_EVALS_CREDENTIAL_TEAM.'
        )
    return credential


def key_of(credential: str) -> str:
    """The key in the configured variable, or else in `OTEL_EVALS_CREDENTIAL_<NAME>`.

    A name in capitals may also be that of the variable itself.
    """
    variables = ["OTEL_EVALS_CREDENTIAL_" + re.sub(r"\W", "_", credential).upper()]
    if credential in _configured:
        variables = [_configured[credential]]
    elif credential.isupper() and _VARIABLE.fullmatch(credential):
        variables.append(credential)
    if key := key_in(*variables):
        return key
    raise GatewayError(f"The credential {credential!r} has no key: set {' or '.join(variables)}.")


def key_in(*variables: str) -> str | None:
    """The key in the first of these variables that is set."""
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise GatewayError(f"{variable} holds a line break or a character that no key has.")
            return key
    return None
