"""Credentials: names for environment variables. A key is read when it is needed, and never kept."""

import os
import re
from collections.abc import Mapping

from otel_evals.errors import InvalidInput
from otel_evals.gateway.failures import GatewayError

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_configured: dict[str, str] = {}


def configure_credentials(variables: Mapping[str, str]) -> None:
    """Say which environment variable holds the key of each `credential="name"`.

    This replaces what was configured before.
    """
    global _configured
    for name, variable in variables.items():
        if not _VARIABLE.fullmatch(variable):
            raise InvalidInput(
                f"Credential {name!r} must be the name of an environment variable, not a key."
            )
    _configured = dict(variables)


def key_of(credential: str) -> str:
    """The key in the configured variable, or else in `OTEL_EVALS_CREDENTIAL_<NAME>`."""
    usual = "OTEL_EVALS_CREDENTIAL_" + re.sub(r"\W", "_", credential).upper()
    variable = _configured.get(credential, usual)
    if key := os.environ.get(variable, "").strip():
        return key
    raise GatewayError(f"The credential {credential!r} has no key: set {variable}.")
