"""The `otel-evals` command. It is a client like any other."""
