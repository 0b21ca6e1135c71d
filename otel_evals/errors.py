"""The exceptions that users meet. The collector raises the same ones, and HTTP carries them."""

from typing import Any, ClassVar


class OtelEvalsError(Exception):
    """Base of every error here. Its message is written for the user."""

    http_status: ClassVar[int] = 500


class InvalidInput(OtelEvalsError, ValueError):
    """An argument, file, query or request is wrong, and trying again will not help."""

    http_status = 400


class ConfigError(InvalidInput):
    """The collector cannot start, or reload, with these settings."""


class Unauthenticated(OtelEvalsError):
    """The token is missing or unknown."""

    http_status = 401


class Forbidden(OtelEvalsError):
    """The token, or the page that asks, may not do this."""

    http_status = 403


class NotFound(OtelEvalsError, LookupError):
    """Nothing has this name or id."""

    http_status = 404


class Conflict(OtelEvalsError):
    """The name is taken, or the thing is in a state that does not allow this."""

    http_status = 409


class TooLarge(OtelEvalsError):
    """A request or a result is past a documented limit."""

    http_status = 413


class Unavailable(OtelEvalsError):
    """The collector cannot be reached, or cannot take this now. Trying again may help."""

    http_status = 503


class StreamStopped(OtelEvalsError):
    """A guard stopped a stream. `safe_text` is what the caller was given before the stop."""

    def __init__(self, reason: Any, safe_text: str = "", detail: str = "") -> None:
        super().__init__(reason, safe_text, detail)
        self.reason = reason
        self.safe_text = safe_text
        self.detail = detail

    def __str__(self) -> str:
        text = f"Stream stopped ({getattr(self.reason, 'value', self.reason)})"
        return f"{text}: {self.detail}" if self.detail else text


def error_for_status(status: int, message: str) -> OtelEvalsError:
    """The exception that an HTTP status stands for."""
    if status in (429, 502, 504):
        return Unavailable(message)
    kinds = (InvalidInput, Unauthenticated, Forbidden, NotFound, Conflict, TooLarge, Unavailable)
    return next((kind for kind in kinds if kind.http_status == status), OtelEvalsError)(message)
