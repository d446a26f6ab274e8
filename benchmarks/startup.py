"""How long the `capsserve` program takes from its start to its exit, beside the least that it could take.

python -m benchmarks.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_ROUNDS = 9
_PROGRAM = Path(sys.executable).with_name("capsserve")
_PICTURE = Path(__file__).parents[1] / "samples" / "seven.png"
# Each command, with the imports that it cannot do without.
_CASES: list[tuple[list[str], str]] = [
    (["--help"], "typer"),
    (["predict", str(_PICTURE)], "typer, numpy, PIL.Image, cv2, onnxruntime, pydantic.main"),
]


def _seconds(command: list[str], bytecode: str) -> float:
    variables = os.environ | {
        "PYTHONPYCACHEPREFIX": bytecode,
        "PYTHONDONTWRITEBYTECODE": "",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    started = time.perf_counter()
    subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as bytecode:
        for arguments, imports in _CASES:
            commands = [str(_PROGRAM), *arguments], [sys.executable, "-c", f"import {imports}"]
            # The first round compiles the bytecode, as pip does when it installs.
            _, *rounds = ([_seconds(command, bytecode) for command in commands] for _ in range(1 + _ROUNDS))
            ours, floor = map(statistics.median, zip(*rounds, strict=True))
            print(f"capsserve {arguments[0]}: {ours:.2f} s, {ours / floor:.1f}x the {floor:.2f} s of import {imports}")


if __name__ == "__main__":
    main()
