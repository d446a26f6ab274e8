"""What adapting with no labels has changed: its confidence, fitted again; a summary; and a sheet of what differs."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from capsserve.bundle import Bundle, seal_bundle
from capsserve.drawing.png_file import PngFile
from capsserve.drawing.tiles import Tile, tile_sheet
from capsserve.errors import CapsserveError
from capsserve.evaluation.calibration import fit_line_odds
from capsserve.images.notices import SURE
from capsserve.images.planes import window
from capsserve.model import Model
from capsserve.prediction import Prediction
from capsserve.reading.calibration import Calibration, LineOdds
from capsserve.tensors import Floats

from ..data.own_pictures import OwnLine, OwnPictures, Reader
from ..data.real_lines import wobbled
from ..data.self_teaching import SelfTeaching

CHANGES_FILE = "changes.png"
_TRIALS = 4  # Distorted readings of each held-out line.
_VERY_SURE, _MOST_OVERTURNED = 0.97, 0.03  # A reader that changes more than this share of such answers has gone wrong.


class Changes(NamedTuple):
    numbers: int
    differ: int  # In their digits or signs.
    held_out: int
    sure_before: int  # Of those held out.
    sure_after: int

    def lines(self) -> list[str]:
        return [
            f"of {self.held_out:,} numbers that it did not learn from, {self.sure_after:,} are now sure "
            f"(confidence {SURE} or more); before, {self.sure_before:,} were",
            f"{self.differ:,} of all {self.numbers:,} numbers are now read differently: look through {CHANGES_FILE}",
        ]


def assessed(bundle: Bundle, teaching: SelfTeaching, base: Reader, out: Path, is_labelled: bool) -> Bundle:
    """With what has changed in its manifest. Unless labels have fitted its confidence, steadiness does."""
    pictures, reader = teaching.pictures, Model(bundle.folder, device="cpu").run
    before, after = (pictures.read(each, pictures.lines) for each in (base, reader))
    differ = [
        (line, old, new)
        for line, old, new in zip(pictures.lines, before, after, strict=True)
        if _text(old) != _text(new)
    ]
    differ.sort(key=lambda each: -_confidence(each[1]))
    heading = f"{len(differ):,} of {len(before):,} numbers are read differently; those that were surest first"
    PngFile(out / CHANGES_FILE, overwrite=True).save(tile_sheet(heading, map(_tile, differ)))

    were_sure = [(old, new) for old, new in zip(before, after, strict=True) if _confidence(old) >= _VERY_SURE]
    overturned = sum(new is None or old is None or old.digits != new.digits for old, new in were_sure)
    if overturned > 1 + _MOST_OVERTURNED * len(were_sure) and not is_labelled:
        raise WorseReaderError(
            f"the adapted reader changes the digits of {overturned:,} of the {len(were_sure):,} surest answers, so it "
            f"is probably worse, and is not written: see {out / CHANGES_FILE}, and add pictures or --labels"
        )
    held = {id(line) for line in teaching.held_out}
    was, now = (
        [each for line, each in zip(pictures.lines, answers, strict=True) if id(line) in held]
        for answers in (before, after)
    )
    calibration = bundle.manifest.calibration
    if not is_labelled:
        fitted = _fitted(pictures, teaching.held_out, now, reader)
        calibration = Calibration(
            line=fitted, fitted_on="how steadily held-out numbers are read when they are distorted"
        )
    odds = calibration.line or LineOdds()
    sure = (
        sum(_confidence(each) >= SURE for each in was),
        sum(odds.confidence(_confidence(each)) >= SURE for each in now),
    )
    changes = Changes(len(before), len(differ), len(held), *sure)
    training = bundle.manifest.training | {"adaptation": changes._asdict()}
    return seal_bundle(
        bundle.folder, bundle.manifest.model_copy(update={"calibration": calibration, "training": training})
    )


class WorseReaderError(CapsserveError):
    pass


def _fitted(
    pictures: OwnPictures, lines: Sequence[OwnLine], answers: Sequence[Prediction | None], reader: Reader
) -> LineOdds:
    """A reader that has learned its own readings is too sure. Those that it keeps under distortion count as right."""
    confidences, agreed, random = [], [], Random(0)

    def distorted(windows: Floats) -> Floats:
        return np.stack([wobbled(each[0], random, each.shape[-1], random.gauss(0, 0.15))[None] for each in windows])

    for _ in range(_TRIALS):
        for answer, again in zip(
            answers, pictures.read(lambda windows: reader(distorted(windows)), lines), strict=True
        ):
            if answer:
                confidences.append(_confidence(answer))
                agreed.append(again is not None and again.digits == answer.digits)
    return fit_line_odds(confidences, agreed) if agreed else LineOdds()


def _tile(change: tuple[OwnLine, Prediction | None, Prediction | None]) -> Tile:
    line, old, new = change
    picture = Image.fromarray(line.found.patch.pixels[window(line.found.line.box(0.6))])
    return Tile(
        picture,
        (
            line.title,
            *(
                f"{word} {_text(each) or 'no number'} at {_confidence(each):.2f}"
                for word, each in (("was", old), ("now", new))
            ),
        ),
    )


def _text(answer: Prediction | None) -> str:
    return answer.text or "" if answer else ""


def _confidence(answer: Prediction | None) -> float:
    return answer.confidence or 0.0 if answer else 0.0
