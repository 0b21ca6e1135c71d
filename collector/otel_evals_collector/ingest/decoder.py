"""From a request's body to its rows, in the collector's process or in one of its own."""

from dataclasses import dataclass

from otel_evals.errors import OtelEvalsError
from otel_evals.pricing import PriceList
from otel_evals_collector.ingest import from_json, from_protobuf
from otel_evals_collector.ingest.batch import Batch
from otel_evals_collector.ingest.config import Masking, Price
from otel_evals_collector.ingest.log_rows import add_logs
from otel_evals_collector.ingest.masking import Masker
from otel_evals_collector.ingest.span_rows import add_spans


@dataclass(frozen=True)
class Request:
    is_traces: bool
    is_protobuf: bool
    body: bytes


class Decoder:
    """Its spans and logs are masked; its chunks and scores are not yet."""

    def __init__(self, masking: list[Masking], masking_key: bytes, prices: list[Price]) -> None:
        self.settings = masking, masking_key, prices
        self.masker = Masker(masking, masking_key)
        self._prices = PriceList((price.model, price.provider, price.rates) for price in prices)

    def rows(self, request: Request) -> Batch:
        batch, masker = Batch(), self.masker.remembering()
        reader = from_protobuf if request.is_protobuf else from_json
        if request.is_traces:
            for origin, spans in reader.spans(request.body):
                add_spans(batch, origin, spans, self._prices, masker)
            batch.tabulate_spans()
        else:
            for origin, logs in reader.logs(request.body):
                add_logs(batch, origin, logs, masker)
        return batch


# What a process of its own is asked to do.

_adopted: Decoder


def adopt(masking: list[Masking], masking_key: bytes, prices: list[Price]) -> None:
    global _adopted
    _adopted = Decoder(masking, masking_key, prices)


def rows_or_refusal(request: Request) -> Batch | OtelEvalsError:
    try:
        return _adopted.rows(request)
    except OtelEvalsError as refusal:
        return refusal
