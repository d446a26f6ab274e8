import pytest
import torch

from capsserve.training import run
from capsserve.training.trainer.learner import Learner


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def no_export(monkeypatch):
    """Ends runs at their last checkpoint. Exporting takes seconds, and test_bundles.py covers it."""
    monkeypatch.setattr(run, "finish", lambda *_: None)


@pytest.fixture
def before_step(monkeypatch):
    """Call `action(learner)` the first time that a run comes to this step."""
    actions, take_step = {}, Learner.step

    def step(learner, number):
        actions.pop(number, lambda _: None)(learner)
        return take_step(learner, number)

    monkeypatch.setattr(Learner, "step", step)
    return actions.__setitem__
