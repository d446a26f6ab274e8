"""Write a line: place its characters and join them."""

import math
from random import Random

import numpy as np

from capsserve.images.planes import Array
from capsserve.reading.alphabet import DIGITS, OTHER

from .corrections import cross_out, cross_out_some
from .glyphs import Glyph, curve
from .hands import Hand
from .texts import number_text
from .writing import Writing

_PROFILE_ROWS = 8


def write_number(hand: Hand, room: float, random: Random, boxed: bool = False) -> Writing:
    """Write as much of some number as fits in `room` digit heights."""
    pitch = random.uniform(0.85, 1.8) if boxed else None
    gap = _choose_gap(hand, random)
    length = max(1, round(room / (pitch or 0.56 * hand.breadth + max(gap, 0) + hand.pen)))
    if length > 4 and not (pitch or hand.printed) and random.random() < 0.025:
        return _after_a_filler(hand, room, random)
    text = number_text(length, random)
    if pitch and random.random() < 0.15:
        text.insert(random.randint(0, len(text)), " ")
    if pitch and random.random() < 0.2:  # A neat 1 is what a wall must be told from.
        share, hand.bar_ones = random.choice([0.5, 1]), hand.uses_pen and random.random() < 0.7
        text = ["1" if each in DIGITS and random.random() < share else each for each in text]
    if not (pitch or hand.printed) and length > 2 and random.random() < 0.05:  # Ones that lean on each other.
        count = random.randint(2, min(4, length))
        start = random.randint(0, max(0, len(text) - count))
        text[start : start + count] = "1" * count
        gap, hand.leaning_ones = random.uniform(-0.13, 0.02), random.choice([0.3, 1, 1])
    corrected = random.randint(2, 3) if not hand.printed and length > 3 and random.random() < 0.015 else 0
    if corrected:
        text = [*random.choices(DIGITS, k=corrected), " ", *text[corrected:]]
    writing = write_text(hand, text, room, gap, pitch, random)
    if not (pitch or corrected or hand.printed) and len(writing.labels) > 1 and random.random() < 0.02:
        _shrink_last(writing, random)
    elif corrected and len(writing.labels) >= corrected:
        cross_out(writing, range(corrected), "strike", random)
    elif not hand.printed and random.random() < 0.022:
        cross_out_some(writing, random)
    elif not pitch and random.random() < 0.05:
        _leave_out_points(writing)
    return writing


def _after_a_filler(hand: Hand, room: float, random: Random) -> Writing:
    """It keeps anyone from adding a digit. Only its length tells it from a minus."""
    lead, y = random.uniform(1.7, max(1.7, room / 2)), random.uniform(0.35, 1)
    writing = write_text(hand, random.choices(DIGITS, k=9), room - lead, _choose_gap(hand, random), None, random)
    writing.strokes.append(curve((-lead, y + random.gauss(0, 0.1)), (-1, y), (-random.uniform(0.1, 0.4), y)))
    writing.lead = lead
    return writing


def write_drawn(hand: Hand, random: Random) -> Writing:
    """A few characters as on a drawing pad: narrow, far apart or close, and often with a bare stroke for a 1."""
    text = random.choices([*DIGITS, *"1111"], k=random.choice([2, 2, 2, 3, 3, 4]))
    if random.random() < 0.45:
        text.insert(random.randint(1, len(text) - 1), random.choice("....,"))
    if hand.uses_pen:
        hand.bar_ones, hand.pen = random.random() < 0.45, math.exp(random.uniform(-3.3, -2))
    hand.slant, hand.breadth = hand.slant * random.random(), hand.breadth * random.uniform(0.6, 1.05)
    writing = write_text(hand, text, 9, random.uniform(0.02, 0.35), None, random, small_zeros=0.05)
    writing.on_screen = hand.uses_pen and random.random() < 0.7
    for place, glyph in enumerate(writing.glyphs):
        if writing.on_screen and writing.labels[place] == "." and random.random() < 0.7:  # One click.
            writing.glyphs[place] = Glyph(glyph.points[[0, 0]]).moved(y=random.uniform(0, 0.07))
    if random.random() < 0.25:
        _leave_out_points(writing)
    return writing


def _leave_out_points(writing: Writing) -> None:
    """Their gaps stay. Otherwise the reader learns to see a point in any gap, and none in a narrow one."""
    for place in reversed(range(1, len(writing.labels) - 1)):
        if writing.labels[place] in ".,":
            del writing.labels[place], writing.glyphs[place]


def write_other(hand: Hand, room: float, random: Random) -> Writing:
    """Letters, or a lone cross or scribble: ink that is no number."""
    if random.random() < 0.4:
        writing = write_text(hand, [random.choice(DIGITS)], room, 0.2, None, random)
        cross_out_some(writing, random)
        return writing
    count = max(1, round(room * random.uniform(0.4, 1)))
    return write_text(hand, [OTHER] * count, room, random.uniform(-0.05, 0.4), None, random)


def write_pair(hand: Hand, random: Random, nearest: float = 0.22, alike: bool = False) -> Writing:
    """Two digits, one written over the other, their centres at least `nearest` apart."""
    labels = [random.choice(DIGITS)] * 2 if alike else random.sample(DIGITS, 2)
    shifts = (0.0, 0.0), (random.uniform(nearest, 0.45), random.uniform(-0.3, 0.3))
    glyphs = [hand.write(label) for label in labels]
    glyphs = [
        glyph.moved(x=0.35 + x - (glyph.box[0] + glyph.box[2]) / 2, y=y)
        for glyph, (x, y) in zip(glyphs, shifts, strict=True)
    ]
    return Writing(labels, glyphs, pen=hand.pen, overlapping=True)


def write_text(
    hand: Hand, text: list[str], room: float, gap: float, pitch: float | None, random: Random, small_zeros: float = 0.3
) -> Writing:
    """`small_zeros` is the chance that the writer makes them smaller than other digits."""
    writing = Writing(pen=hand.pen, pitch=pitch, printed=hand.printed)
    zeros = random.uniform(0.5, 0.85) if not hand.printed and random.random() < small_zeros else 1
    zeros_rise = random.choice([0.1, 0.5, 0.8, 1])
    descent = random.uniform(0.1, 0.45) if random.random() < 0.3 else 0
    fading = random.uniform(0.92, 1.02) if not hand.printed and random.random() < 0.3 else 1
    joining = hand.uses_pen and not pitch and gap < 0.3 and random.random() < 0.35
    slant = hand.slant * (random.choice([0, 0.5, 0.7]) if pitch else 1)
    # Boxes give no line to stand on, so each digit lands at a height of its own.
    straying = random.uniform(0.1, 0.4 if pitch else 0.16) * (random.random() < (0.5 if pitch else 0.06))
    pause = random.uniform(0.2, 0.8) * (random.random() < 0.1)  # Some leave a gap after each separator.
    right = drift = space = 0.0
    blot: Glyph | None = None
    for place, character in enumerate(text):
        if character == " ":
            space = random.uniform(0.3, 0.9)
            continue
        closing = character in "-=" and 0 < place == len(text) - 1 and not (pitch or hand.printed)
        glyph = hand.flourish(character) if closing else hand.write(character)
        drift = 0.7 * drift + random.gauss(0, 0.035 * hand.unrest)
        across, down, top = hand.breadth, 1.0, drift
        if character in DIGITS:
            down = math.exp(random.gauss(0, 0.075 * hand.unrest)) * max(0.7, fading**place)
            down *= zeros if character == "0" and place else 1
            if len(text) > 1 and (width := glyph.box[2] - glyph.box[0]) > 0.95 and random.random() < 0.5:
                across, down = across / width**0.3, down * 0.9 / width  # A wide digit is often a low one.
            across *= down**0.7 * math.exp(random.gauss(0, 0.08 * hand.unrest))
            top += (1 - down) * (zeros_rise if character == "0" else 0.7)
            top += random.uniform(-straying, straying) * bool(hand.unrest)
            if hand.unrest and character in "34579" and random.random() < (0.7 if character in "79" else 0.2):
                down += descent
            elif hand.unrest and character in "68" and random.random() < 0.4:
                top, down = top - 0.6 * descent, down + 0.6 * descent
            elif hand.unrest and random.random() < 0.15 * (character == "1") + 0.2 * (not place):
                growth = random.uniform(0.1, 0.5)
                top, down = top - 0.65 * growth * down, down * (1 + growth)
            elif hand.unrest and character == "1" and random.random() < 0.12:
                top, down = top + 0.2 * down, 0.75 * down
            elif character == "0" and zeros < 1:
                across *= random.uniform(0.9, 1.45)
        elif closing:
            space = random.uniform(0, 0.8) * (random.random() < 0.6)
        if place and text[place - 1] in ".," and character in DIGITS and not hand.printed:
            space = pause * random.uniform(0.5, 1.2)
        turn = random.gauss(0, 0.05 * hand.unrest)
        if character == "1" and hand.unrest and random.random() < (0.25 if place else 0.45):
            turn += random.uniform(0, 0.4)
        lean = turn + random.gauss(0, hand.waver) * (character in DIGITS)
        if character == "1" and hand.bar_ones and random.random() < 0.7:
            lean = random.gauss(0, 0.03) - slant * down
        elif character == "1" and random.random() < hand.leaning_ones:
            # It is its height that tells such a 1 from a slash.
            lean, down, top = random.uniform(-0.4, 0.85) - slant, min(down, 0.98), max(top, 0)
        glyph = glyph.moved(across, -lean, 0, turn * across, down, top - turn * 0.3)
        left, _, end, _ = glyph.box
        if pitch:
            squeeze = min(1, pitch * random.uniform(0.8, 1.05) / max(end - left, 1e-3))
            centre = (place + 0.5) * pitch + random.gauss(0, 0.09 * hand.unrest)
            glyph = glyph.moved(squeeze, x=centre - squeeze * (left + end) / 2)
        elif character == "." and writing.glyphs and hand.unrest and random.random() < 0.18:
            glyph = blot = _blot(writing.glyphs[-1], random)
        elif character == "," and writing.glyphs and hand.unrest and random.random() < 0.2:  # Put in afterwards.
            below = max(0, random.uniform(0.85, 1.02) - glyph.box[1])
            glyph = blot = glyph.moved(x=right - end + random.uniform(-0.03, 0.14), y=below)
        elif writing.glyphs and writing.glyphs[-1] is blot:  # No room was left for it.
            glyph = glyph.moved(x=right - glyph.box[0] + random.uniform(0.02, 0.16) + hand.pen * hand.uses_pen)
        elif writing.glyphs:
            glyph = glyph.moved(x=_advance(writing, glyph, character, right, gap, hand, random) + space)
        else:
            glyph = glyph.moved(x=-left)
        if writing.glyphs and glyph.box[2] > room:
            break
        if joining and not space and writing.labels and character in DIGITS:
            _join(writing, glyph, character, random)
        writing.labels.append(character)
        writing.glyphs.append(glyph)
        right, space = max(right, glyph.box[2]), 0
    if len(writing.labels) > 1 and writing.labels[-1] in "/:":  # The room ran out after a separator.
        del writing.labels[-1], writing.glyphs[-1]
    if hand.uses_pen and writing.labels and writing.labels[-1] in "025" and random.random() < 0.08:
        x, y = _exit_point(writing.glyphs[-1], writing.labels[-1])
        reach = random.uniform(0.2, 0.7)
        writing.strokes.append(curve((x, y), (x + reach / 2, y + random.gauss(0, 0.04)), (x + reach, y - 0.1 * reach)))
    writing.glyphs = [glyph.moved(xy=-slant, x=slant / 2) for glyph in writing.glyphs]
    writing.strokes = [stroke.moved(xy=-slant, x=slant / 2) for stroke in writing.strokes]
    return writing


def _blot(previous: Glyph, random: Random) -> Glyph:
    """A point that is put in afterwards, on the foot of a digit, is made bold."""
    foot = float(previous.points[previous.points[:, 1] >= previous.box[3] - 0.3, 0].max())
    x, y, radius = (
        foot + random.uniform(-0.05, 0.1),
        previous.box[3] - random.uniform(0, 0.12),
        random.uniform(0.04, 0.07),
    )
    turns = [(radius * step / 12, 1.4 * step) for step in range(13)]
    return curve(*((x + reach * math.cos(angle), y + reach * math.sin(angle)) for reach, angle in turns))


def _shrink_last(writing: Writing, random: Random) -> None:
    """A small last digit, raised or lowered, as cents and afterthoughts are."""
    if writing.labels[-1] in DIGITS and not writing.strokes:
        size, left = random.uniform(0.33, 0.6), writing.glyphs[-1].box[0]
        x, y = left * (1 - size) + random.uniform(0.05, 0.6), (1 - size) * random.choice([0, 1, 1])
        writing.glyphs[-1] = writing.glyphs[-1].moved(size, x=x, yy=size, y=y)


def write_ones(hand: Hand, random: Random, boxed: bool) -> Writing:
    """Nothing but bare strokes, which are much like walls and rules."""
    hand.bar_ones, hand.slant = hand.uses_pen, hand.slant * random.random()
    pitch = random.uniform(0.85, 1.8) if boxed else None
    return write_text(hand, ["1"] * random.choice([1, 1, 2, 3, 3]), 9, random.uniform(0.15, 0.9), pitch, random)


def _choose_gap(hand: Hand, random: Random) -> float:
    """Between the inks of neighbours; below zero they overlap."""
    if hand.printed:
        return random.uniform(0.08, 0.3)
    gaps = [(-0.15, 0.04), (0.0, 0.2), (0.1, 0.5), (0.4, 1.0)]
    return random.uniform(*random.choices(gaps, [19 if hand.uses_pen else 40, 40, 38, 5])[0])


def _advance(
    writing: Writing, glyph: Glyph, character: str, right: float, gap: float, hand: Hand, random: Random
) -> float:
    """How far right the next glyph moves."""
    previous = writing.glyphs[-1]
    gap += random.gauss(0, 0.05 * hand.unrest)
    # An overlap that a wide digit survives would swallow a narrow one.
    gap = max(gap, -0.3 * min(previous.box[2] - previous.box[0], glyph.box[2] - glyph.box[0]))
    ink = hand.pen if hand.uses_pen else 0
    if "," in (character, writing.labels[-1]) and gap < 0.2 and not hand.printed:  # It may reach under a digit.
        return right - glyph.box[0] + random.uniform(-0.16, 0.14) + hand.pen
    if character == "." and writing.labels[-1] in DIGITS and not hand.printed and random.random() < 0.1:  # It touches.
        foot = previous.points[previous.points[:, 1] > previous.box[3] - 0.25, 0].max()
        return float(foot) - glyph.box[0] + random.uniform(0.06, 0.11) + ink
    if "." in (character, writing.labels[-1]) and not hand.printed and random.random() < 0.4:  # It is squeezed in.
        return right - glyph.box[0] + random.uniform(-0.03, 0.14) + hand.pen
    if character not in DIGITS or writing.labels[-1] not in DIGITS:
        return right - glyph.box[0] + max(gap, random.uniform(0.04, 0.22)) + hand.pen
    advance = right - glyph.box[0]
    if gap < 0.12 and not hand.printed:  # Close writing tucks a digit under its neighbour's overhang.
        nearest = float((_profile(previous, 1) + _profile(glyph, -1)).max())
        advance = max(nearest, advance - 0.25)
    # However they overlap, their centres stay apart and in order.
    apart = (previous.box[0] + previous.box[2] - glyph.box[0] - glyph.box[2]) / 2 + max(0.23, 1.7 * hand.pen)
    return max(advance + gap + ink, apart)


def _profile(glyph: Glyph, side: int) -> Array:
    """How far the ink reaches to the right (1) or the left (-1) in each of a few rows."""
    reach = np.full(_PROFILE_ROWS, -99, np.float32)
    rows = (glyph.points[:, 1] * _PROFILE_ROWS).astype(np.intp).clip(0, _PROFILE_ROWS - 1)
    np.maximum.at(reach, rows, side * glyph.points[:, 0])
    return reach


def _join(writing: Writing, glyph: Glyph, character: str, random: Random) -> None:
    """The pen stays down, above all between zeros."""
    previous = writing.labels[-1]
    chance = (
        0.85 if previous == character == "0" else 0.45 if previous in "025" else 0.2 if previous in "4678" else 0.06
    )
    if previous not in DIGITS or random.random() > chance:
        return
    x, y = _exit_point(writing.glyphs[-1], previous)
    end_x, end_y = glyph.points[np.argmin(glyph.points @ np.array([random.uniform(-0.2, 0.8), 1]))].tolist()
    writing.strokes.append(curve((x, y), ((x + end_x) / 2, (y + end_y) / 2 + random.gauss(0.04, 0.06)), (end_x, end_y)))


def _exit_point(glyph: Glyph, digit: str) -> tuple[float, float]:
    """Where the pen leaves a digit."""
    towards = (0.5, -1) if digit in "058" else (1, 0.1) if digit in "467" else (0.8, 1)
    points = glyph.points[glyph.points[:, 1] > 0.3] if digit == "7" else glyph.points
    points = points if len(points) else glyph.points
    x, y = points[np.argmax(points @ np.array(towards))].tolist()
    return x, y
