"""The ways in which a call to a model or another service fails."""

from otel_evals.errors import OtelEvalsError


class GatewayError(OtelEvalsError):
    """The call gave no usable answer, and sending it again will not help."""

    http_status = 502


class ProviderDown(GatewayError):
    """The service is unreachable, overloaded or failing. The same call may work later."""

    http_status = 503
