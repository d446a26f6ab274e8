from typing import Annotated

import pytest
import typer

from tests.compatibility.surface import SNAPSHOT, command_facts, current_surface, signature_facts


def test_nothing_public_was_removed_or_changed():
    promised = SNAPSHOT.read_text().splitlines()
    assert promised
    assert sorted(set(promised) - current_surface()) == [], "programs rely on these: see docs/compatibility.md"


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda model, threads=None, device="auto": ..., True),
        (lambda model, threads=None, *, device="auto": ..., True),
        (lambda model: ..., False),
        (lambda name, threads=None: ..., False),
        (lambda model, threads=1: ..., False),
        (lambda model, *, threads=None: ..., False),
        (lambda model, device="auto", threads=None: ..., False),
        (lambda model, threads=None, *, device: ..., False),
    ],
)
def test_only_an_addition_keeps_every_fact_of_a_function(later, compatible):
    promised = set(signature_facts("load", lambda model, threads=None: ...))
    assert (promised <= set(signature_facts("load", later))) == compatible


def _released(folder: str, digits: str = "auto"): ...
def _new_flag(folder: str, raw: bool = False, digits: str = "auto"): ...
def _renamed_flag(folder: str, count: str = "auto"): ...
def _new_default(folder: str, digits: str = "1"): ...
def _new_requirement(folder: str, out: Annotated[str, typer.Option()], digits: str = "auto"): ...


@pytest.mark.parametrize(
    ("later", "compatible"),
    [(_new_flag, True), (_renamed_flag, False), (_new_default, False), (_new_requirement, False)],
)
def test_only_an_addition_keeps_every_fact_of_a_command(later, compatible):
    def facts(function):
        app = typer.Typer()
        app.callback()(lambda: None)
        app.command("score")(function)
        return set(command_facts(app))

    assert (facts(_released) <= facts(later)) == compatible
