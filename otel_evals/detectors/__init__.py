"""Detectors: checks of text that need no download, for whole texts and for streams."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.detectors.base import Detector as Detector
    from otel_evals.detectors.base import Finding as Finding
    from otel_evals.detectors.base import Incremental as Incremental
    from otel_evals.detectors.base import Reading as Reading
    from otel_evals.detectors.base import Scanner as Scanner
    from otel_evals.detectors.custom import KeywordDetector as KeywordDetector
    from otel_evals.detectors.custom import PatternDetector as PatternDetector
    from otel_evals.detectors.harm import HarmDetector as HarmDetector
    from otel_evals.detectors.jailbreak import JailbreakDetector as JailbreakDetector
    from otel_evals.detectors.pii import PII_KINDS as PII_KINDS
    from otel_evals.detectors.pii import PIIDetector as PIIDetector
    from otel_evals.detectors.prose import CoherenceDetector as CoherenceDetector
    from otel_evals.detectors.prose import QualityDetector as QualityDetector
    from otel_evals.detectors.prose import RepetitionDetector as RepetitionDetector
    from otel_evals.detectors.secrets import SecretDetector as SecretDetector
    from otel_evals.detectors.sentences import SentenceDetector as SentenceDetector
    from otel_evals.detectors.toxicity import ToxicityDetector as ToxicityDetector

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "base": ["Detector", "Finding", "Incremental", "Reading", "Scanner"],
        "custom": ["KeywordDetector", "PatternDetector"],
        "harm": ["HarmDetector"],
        "jailbreak": ["JailbreakDetector"],
        "pii": ["PII_KINDS", "PIIDetector"],
        "prose": ["CoherenceDetector", "QualityDetector", "RepetitionDetector"],
        "secrets": ["SecretDetector"],
        "sentences": ["SentenceDetector"],
        "toxicity": ["ToxicityDetector"],
    },
)
