#!/bin/sh
# Fails unless the router gets at least 80% of the tickets right. Add --baseline NAME to also fail
# on a significant drop from an earlier run; that needs a collector that outlives the CI job.
set -eu
otel-evals create-dataset --name tickets --path-to-csv tickets.csv --expected team --replace
otel-evals run --dataset tickets --task router.py:route --evaluator exact_match \
  --fail-under exact_match=0.8 --junit report.xml --markdown report.md "$@"
