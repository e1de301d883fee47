"""Run every benchmark, or those named, and print their tables. All of them take about an hour."""

import os
import subprocess
import sys
from pathlib import Path

NAMES = (
    "process",
    "scale",
    "calibrated",
    "fields",
    "accuracy",
    "partition",
    "decisions",
    "doses",
    "command_line",
    "regions",
    "breadth",
    "limits",
    "cluster",
    "gpu",
)

if __name__ == "__main__":
    # These two can hold OpenBLAS to an older processor's code, which would slow the peers.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True, env=environment)
