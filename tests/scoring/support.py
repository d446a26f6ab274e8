"""Folders to score, and faults to inject into the real program."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import psutil

from tests.support import encode, sample_digits

# Python imports `sitecustomize` in every process, so this reaches the decoders and Ray's workers too.
_FAULTS = """
import os, resource, sys, time

def audit(event, arguments):
    if event == "open" and isinstance(arguments[0], str):
        if arguments[0].endswith("crash.png"):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()
        if arguments[0].endswith("stall.png") and os.path.exists({folder!r} + "/gate"):
            open({folder!r} + f"/stalled-{{os.getpid()}}", "w").close()
            while os.path.exists({folder!r} + "/gate"):
                time.sleep(0.02)
    elif event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "localhost", "::1", None):
            with open({folder!r} + "/outside", "a") as log:
                print(event, address, sys.argv, file=log)
            raise OSError("only loopback is allowed")

sys.addaudithook(audit)
"""


class Faults:
    """In `environment`, opening *crash.png aborts the process, and opening *stall.png waits while `gate` exists.

    A connection to anything but loopback is refused before it is made, and noted in `outside`.
    """

    def __init__(self, folder):
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(_FAULTS.format(folder=str(folder)))
        self.folder, self.gate, self.outside = folder, folder / "gate", folder / "outside"
        self.environment = os.environ | {"PYTHONPATH": str(folder)}

    def stalled(self):
        return [psutil.Process(int(path.name.removeprefix("stalled-"))) for path in self.folder.glob("stalled-*")]


def write_digits(folder, count, name="{index:04}.png"):
    """MNIST digits as PNG files; returns their names."""
    images, labels = sample_digits()
    names = [name.format(index=index, label=labels[index % len(labels)]) for index in range(count)]
    for index, relative in enumerate(names):
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(encode(images[index % len(images)]))
    return names


def write_form(path, *numbers):
    """A white page, 400 pixels wide, with each number on a line of its own, 100 pixels high."""
    images, labels = sample_digits()
    page = np.full((100 * len(numbers), 400), 255, np.uint8)
    for line, number in enumerate(numbers):
        for place, digit in enumerate(number):
            ink = cv2.resize(images[labels == int(digit)][0], (56, 56), interpolation=cv2.INTER_CUBIC)
            page[22 + 100 * line :, 20 + 56 * place :][:56, :56] = 255 - ink
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(page))


def form_template(*names):
    """A region for each line of `write_form`."""
    return {"regions": [{"name": name, "box": [0, 100 * line, 400, 100]} for line, name in enumerate(names)]}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def sleep_each(durations):
    """Work for an isolated process, which must be able to import it."""
    return [time.sleep(seconds) or seconds for seconds in durations]


def wait_for(condition, seconds=500):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(pid)
        for process in [top, *top.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def started(command, **options):
    """A process in a group of its own, as a shell starts it. Nothing of it outlives the block."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(list(map(str, command)), text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process.pid)


def start_scoring(*arguments, **options):
    return started([sys.executable, "-m", "capsserve", "score", *arguments], **options)
