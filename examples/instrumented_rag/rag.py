"""A RAG app that knows nothing of otel-evals: OpenInference traces it, over plain OTLP.

pip install openai openinference-instrumentation-openai
export OPENAI_API_KEY=...
otel-evals serve &   # in this folder, so that it reads otel-evals.yaml
python rag.py "How long is the warranty?"
otel-evals sql "SELECT name, value, reasoning FROM scores"
"""

import os
import sys

from openai import OpenAI
from openinference.instrumentation import TracerProvider
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = os.environ.get("MODEL", "gpt-4o-mini")
PAGES = [
    "The warranty on frames is 10 years.",
    "Standard delivery takes 3 to 5 working days.",
    "Unused items can be returned within 30 days.",
]

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))  # to localhost:4318
OpenAIInstrumentor().instrument(tracer_provider=provider)
tracer = provider.get_tracer("rag")


def retrieve(question: str) -> str:
    with tracer.start_as_current_span("retrieve", openinference_span_kind="retriever") as span:
        words = set(question.lower().strip("?").split())
        page = max(PAGES, key=lambda text: len(words & set(text.lower().split())))
        span.set_attribute("retrieval.documents.0.document.content", page)
        return page


@tracer.chain
def answer(question: str) -> str | None:
    messages = [
        {"role": "system", "content": f"Answer from this text alone: {retrieve(question)}"},
        {"role": "user", "content": question},
    ]
    completion = OpenAI().chat.completions.create(model=MODEL, messages=messages)
    return completion.choices[0].message.content


if __name__ == "__main__":
    print(answer(sys.argv[1]))
