"""Config sections."""

from otel_evals_collector.section import Section


class GuardSettings(Section):
    pass


class Policy(Section):
    pass
