"""The ways in which a call to a model or another service fails."""

from typing import TYPE_CHECKING

from otel_evals.errors import OtelEvalsError

if TYPE_CHECKING:
    from otel_evals.gateway.usage import Usage


class GatewayError(OtelEvalsError):
    """The call gave no usable answer, and sending it again will not help.

    `usage` is what the call was billed all the same, if a model did reply.
    """

    http_status = 502
    usage: "Usage | None" = None


class ProviderDown(GatewayError):
    """The service is unreachable, overloaded or failing. The same call may work later."""

    http_status = 503


class Refused(GatewayError):
    """The model, or its provider's filter, would not answer."""


class CutOff(GatewayError):
    """The reply ended before the model had finished."""


class UnreadableReply(GatewayError):
    """The reply does not have the form that was asked for."""
