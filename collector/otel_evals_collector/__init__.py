"""The collector: receives OTLP, guards streams, scores spans, and alone opens the database."""
