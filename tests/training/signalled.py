"""`signalled.py SIGNAL STEP ARGUMENT...` is the capsserve program, but gets a signal at an exact step.

With SIGKILL that is when the step's checkpoint is half written. Under torchrun only the last process gets it.
"""

import os
import signal
import sys
from pathlib import Path

from capsserve.cli.main import main
from capsserve.training.trainer.learner import Learner

number, step = signal.Signals[sys.argv.pop(1)], int(sys.argv.pop(1))
take_step, write_bytes = Learner.step, Path.write_bytes


def write_half_and_die(path, content):
    if "checkpoint" not in path.name:
        return write_bytes(path, content)
    write_bytes(path, content[: len(content) // 2])
    return signal.raise_signal(signal.SIGKILL)


def step_with_signal(learner, current):
    if current == step and int(os.environ.get("RANK", 0)) == int(os.environ.get("WORLD_SIZE", 1)) - 1:
        if number == signal.SIGKILL:
            Path.write_bytes = write_half_and_die
        else:
            signal.raise_signal(number)
    return take_step(learner, current)


Learner.step = step_with_signal
sys.exit(main())
