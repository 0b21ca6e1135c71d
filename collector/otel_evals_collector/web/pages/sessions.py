"""The list of sessions, and a session as one conversation."""

from starlette.responses import Response

from otel_evals.errors import NotFound
from otel_evals_collector.web import records
from otel_evals_collector.web.selection import Selection
from otel_evals_collector.web.visit import Visit

TURN_CHARS = 300_000


def listing(visit: Visit) -> Response:
    selection = Selection(visit)
    selection.search("session_id", "user_id")
    found, older = selection.newest("sessions", "session_id", "project")
    if not found:
        return visit.page("sessions.html", sessions=[], older=None)
    which = "session_id IN (SELECT unnest($ids))"
    sessions = visit.rows(
        "FROM sessions JOIN (SELECT project, session_id,"
        " arg_min({'trace_id': trace_id, 'seq': seq}, start_time) AS first"
        f" FROM traces WHERE {which} GROUP BY ALL) USING (project, session_id)"
        f" WHERE {which} ORDER BY start_time DESC, session_id DESC",
        {"ids": [row["session_id"] for row in found]},
    )
    wanted = {(row["project"], row["session_id"]) for row in found}
    shown = [row for row in sessions if (row["project"], row["session_id"]) in wanted]
    firsts = records.widened(visit, [row["first"] for row in shown])
    openings = {trace["trace_id"]: trace["input"] for trace in firsts}
    for row in shown:
        row["opening"] = openings.get(row["first"]["trace_id"])
    return visit.page("sessions.html", sessions=shown, older=older)


def one(visit: Visit) -> Response:
    found = visit.rows(
        "FROM sessions WHERE session_id = $id AND project = coalesce($project, project)"
        " ORDER BY end_time DESC LIMIT 1",
        {"id": visit["session_id"], "project": visit.params.get("project")},
    )
    if not found:
        raise NotFound(f"No session has the id {visit['session_id']}.")
    which = {"id": found[0]["session_id"], "project": found[0]["project"]}
    turns = visit.rows(
        "SELECT trace_id, seq FROM traces WHERE session_id = $id AND project = $project"
        f" ORDER BY start_time, trace_id {visit.page_sql()}",
        which,
    )
    return visit.page(
        "session.html",
        session=found[0],
        turns=records.widened(visit, turns, TURN_CHARS),
        scores=visit.rows(
            "FROM scores WHERE session_id = $id AND project = $project AND trace_id IS NULL"
            " ORDER BY name LIMIT 200",
            which,
        ),
    )
