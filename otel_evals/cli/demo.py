"""`otel-evals demo`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    model: Annotated[
        str | None,
        typer.Option(help="Answer with this model, on the server that OPENAI_BASE_URL names."),
    ] = None,
) -> None:
    """Trace, guard, score, replay and query a small support bot. Needs no key or download."""
    from otel_evals.demo import tour

    tour.run(model and model.removeprefix("openai/"))
