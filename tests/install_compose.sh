#!/usr/bin/env bash
# Makes sure that docker-compose is on PATH or in .cache/compose, to validate the compose file.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v docker-compose >/dev/null && [ ! -x .cache/compose/bin/docker-compose ]; then
  if ! command -v micromamba >/dev/null; then
    echo "The deployment tests need docker-compose, or micromamba to install it." >&2
    exit 1
  fi
  micromamba create -q -y -p "$PWD/.cache/compose" -c conda-forge docker-compose
fi
