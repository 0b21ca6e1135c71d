"""Who may do what: tokens, their scopes, and the pages' sign-in."""

import base64
import hmac
import ipaddress
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

from otel_evals.errors import ConfigError, Forbidden, Unauthenticated
from otel_evals_collector.server.options import Options

Scope = Literal["open", "ingest", "read", "full"]

TOKEN_VARIABLES: dict[Scope, str] = {
    "full": "OTEL_EVALS_TOKEN",
    "read": "OTEL_EVALS_READ_TOKEN",
    "ingest": "OTEL_EVALS_INGEST_TOKEN",
}


class Access:
    def __init__(self, options: Options) -> None:
        self._on_loopback = is_loopback(options.host)
        self._allowed_hosts = {host.lower() for host in options.allowed_hosts}
        self._tokens: dict[str, Scope] = {}
        if options.local:
            self._tokens[secrets.token_urlsafe(32)] = "full"
        else:
            for scope, variable in TOKEN_VARIABLES.items():
                # Several tokens, separated by commas, let one be replaced without a gap.
                for token in filter(None, map(str.strip, os.environ.get(variable, "").split(","))):
                    if self._tokens.setdefault(token, scope) != scope:
                        raise ConfigError(f"{variable} repeats a token that has wider access.")
        if not self._tokens and not self._on_loopback:
            raise ConfigError(
                f"Refusing to listen on {options.host} without a token: anyone who can reach it "
                "could read every prompt. Set OTEL_EVALS_TOKEN."
            )
        self._sessions = {self.session_for(token): scope for token, scope in self._tokens.items()}

    @property
    def required(self) -> bool:
        return bool(self._tokens)

    @property
    def owner_token(self) -> str | None:
        """The widest token, for clients that can read the data folder anyway."""
        return next(iter(self._tokens), None)

    def scope_of(self, authorization: str | None, session: str | None = None) -> Scope:
        """What an `Authorization` value, or else a sign-in cookie, allows."""
        if not self._tokens:
            return "full"
        if authorization:
            return _look_up(self._tokens, _token_in(authorization))
        return _look_up(self._sessions, session or "")

    def require(
        self, needed: Scope, authorization: str | None, session: str | None = None
    ) -> Scope:
        held = self.scope_of(authorization, session)
        if needed in ("open", held) or held == "full":
            return held
        if held == "open":
            raise Unauthenticated(
                "The token is missing or wrong. Send `Authorization: Bearer TOKEN`, or set "
                "OTEL_EVALS_TOKEN."
            )
        raise Forbidden(f"This needs {needed} access, and the token is {held}-only.")

    @staticmethod
    def session_for(token: str) -> str:
        """The cookie value that stands for a token, so that the browser never stores the token."""
        return hmac.new(token.encode(errors="replace"), b"otel-evals pages", "sha256").hexdigest()

    def require_same_site(self, method: str, headers: Mapping[str, str]) -> None:
        """Keep out other sites' pages, also one whose own name has been pointed at loopback."""
        host = headers.get("host", "").lower()
        name = _hostname(host)
        if self._on_loopback and not is_loopback(name) and name not in self._allowed_hosts:
            raise Forbidden("This host name is not served. Behind a proxy, pass --allow-host NAME.")
        origin = headers.get("origin")
        if origin is not None:
            source = origin.lower().partition("://")[2]
            foreign = source != host and _hostname(source) not in self._allowed_hosts
        else:
            fetched_from = headers.get("sec-fetch-site", "none")
            followed_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
            foreign = fetched_from not in ("none", "same-origin") and not followed_link
        if foreign:
            raise Forbidden("Requests from another site's pages are refused.")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _hostname(netloc: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{netloc}").hostname or ""
    return ""


def _token_in(authorization: str) -> str:
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "basic":  # some exporters can send nothing else: the password is the token
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value.strip() if scheme.lower() == "bearer" else ""


def _look_up(scopes: Mapping[str, Scope], secret: str) -> Scope:
    given = secret.encode(errors="replace")
    for known, scope in scopes.items():
        if hmac.compare_digest(known.encode(errors="replace"), given):
            return scope
    return "open"
