"""The code under test: it sends a support ticket to a team. Yours would call a model."""

import otel_evals as oe

TEAMS = {
    "billing": ("charge", "invoice", "refund"),
    "shipping": ("parcel", "deliver", "tracking"),
    "account": ("password", "sign in", "email address"),
}


@oe.observe
def route(ticket: str) -> str:
    found = (team for team, words in TEAMS.items() if any(w in ticket.lower() for w in words))
    return next(found, "general")
