"""Ask PP-OCRv6, which runs in a process and an environment of its own."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

Peer = Callable[[Path], tuple[list[str], float]]  # The lines of a picture, and the processor time that they took.


@contextmanager
def started_peer(python: str | None, detect: bool) -> Iterator[Peer | None]:
    if python is None:
        yield None
        return
    command = [python, str(Path(__file__).with_name("ppocr_peer.py")), *["--detect"] * detect]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(picture: Path) -> tuple[list[str], float]:
            assert process.stdout
            print(picture, file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            return reply["texts"], reply["seconds"]

        yield ask
