"""Config sections."""

from otel_evals_collector.section import Section


class Alert(Section):
    pass


class Archive(Section):
    pass


class Forward(Section):
    pass


class Retention(Section):
    pass
