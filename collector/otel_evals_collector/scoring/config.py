"""Config sections."""

from otel_evals_collector.section import Section


class Rule(Section):
    pass


class ScoringSettings(Section):
    pass
