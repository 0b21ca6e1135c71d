"""The peers, each in an environment of its own, with telemetry off."""

import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.harness import ROOT, clean_env

PEERS = {
    "mlflow": ["mlflow==3.19.0"],
    "phoenix-otel": ["arize-phoenix-otel==0.17.2"],
    "pydantic-evals": ["pydantic-evals==2.85.*"],
    "ai-evaluation": ["ai-evaluation==1.1.0"],
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def python_of(peer: str) -> Path:
    """The interpreter of the peer's environment, which is made on first use."""
    home = ROOT / ".cache" / "peers" / peer
    python, stamp = home / "bin" / "python", home / "installed"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not stamp.exists() or stamp.read_text().split() != PEERS[peer]:
            print(f"Installing {' '.join(PEERS[peer])} ...", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qq", *PEERS[peer]], check=True)
            stamp.write_text(" ".join(PEERS[peer]))
    return python


def environment(**extra: str) -> dict[str, str]:
    return dict(clean_env(**QUIET, **extra))
