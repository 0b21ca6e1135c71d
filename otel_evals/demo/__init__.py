"""A small support bot, and a tour of the product on it: `otel-evals demo`."""
