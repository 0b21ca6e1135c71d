"""Waiting for the collector's rules."""

from otel_evals import connection
from otel_evals.errors import Unavailable


def wait_for_scores(timeout_s: float = 60) -> None:
    """Send what has been traced, and return once the rules have scored all that has arrived.

        answer("How long does shipping take?")
        oe.wait_for_scores()
        oe.sql("select name, value from scores")

    Traces and sessions are scored at once, without their quiet time. Raises `Unavailable`, with
    the reason, if scores are still due after `timeout_s`.
    """
    from otel_evals.tracing import flush

    flush()
    wait_for_collector(timeout_s)


def wait_for_collector(timeout_s: float) -> None:
    answer = connection.current().call(
        "POST", "/api/rules/wait", {"timeout_s": timeout_s}, timeout_s=timeout_s + 60
    )
    if not answer["scored"]:
        raise Unavailable(
            f"Scores are still due after {timeout_s:g} s. {' '.join(answer['waiting'])}"
        )
