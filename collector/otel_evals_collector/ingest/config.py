"""Config sections."""

from otel_evals_collector.section import Section


class Masking(Section):
    pass


class Price(Section):
    pass
