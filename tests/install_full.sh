#!/usr/bin/env bash
# Puts llama.cpp and a small chat model into .cache/, for the tests marked `full`.
# It needs the `dev` and `models` extras, and llama-server or micromamba on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .cache/llama/bin/llama-server ] && ! command -v llama-server >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "These tests need llama.cpp. Put llama-server or micromamba on PATH, then try again." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$PWD/.cache/llama" \
    --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
fi
"${VENV:-.venv}/bin/python" -m tests.llama
