"""Fields as people really fill them in, composed from collected digits: on a delivery slip, or cut out of one."""

import base64
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from capsserve import Prediction, Recognizer
from capsserve.images.planes import Array, rescale
from tests.harness.composing import Glyph

SIZE = 1165, 827
COLUMNS, ROWS = (80, 480, 700, 960), (300, 380, 460, 540, 620)
COMB, CHECK_BOX = (300, 150, 8, 60), (80, 660, 40)  # Corners, boxes and sides.
BLACK, BLUE, RED, PENCIL = (25, 25, 30), (30, 45, 140), (215, 60, 70), (150, 150, 155)
GOODS = "Flour, sacks", "Olive oil, tins", "Rice, boxes", "Lentils, bags"


class Case(NamedTuple):
    picture: bytes
    texts: dict[str, str]  # By field. A field that was cut out is named "".


def cell(row: int, column: int) -> list[int]:
    return [COLUMNS[column] - 8, ROWS[row] - 8, COLUMNS[column + 1] - COLUMNS[column] + 16, 96]


def blank_slip(title: str = "Delivery slip", goods: Sequence[str] = GOODS, colour: tuple[int, ...] = BLACK) -> Array:
    page = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(page)

    def printed(x: int, y: int, text: str, size: int = 26, ink: tuple[int, ...] = colour) -> None:
        draw.text((x, y), text, ink, ImageFont.load_default(size))

    printed(80, 50, title, 46, BLACK)
    printed(720, 64, "Quay Street Provisions", ink=BLACK)
    printed(80, 165, "Customer")
    printed(140, 665, "Checked on arrival")
    printed(80, 750, "Keep this slip with the invoice.", 22)
    for x, heading in zip(COLUMNS, ("Goods", "Count", "Price"), strict=False):
        printed(x + 20, 258, heading)
    for y, name in zip(ROWS, goods, strict=False):
        printed(95, y + 25, name)
    boxes = [(COLUMNS[x], ROWS[y], COLUMNS[x + 1], ROWS[y + 1]) for y, x in np.ndindex(4, 3)]
    boxes += [(x := COMB[0] + box * COMB[3], COMB[1], x + COMB[3], COMB[1] + 70) for box in range(COMB[2])]
    for left, top, right, bottom in [*boxes, (*CHECK_BOX[:2], *np.add(CHECK_BOX[:2], CHECK_BOX[2]).tolist())]:
        draw.rectangle((left - 1, top - 1, right, bottom), None, colour, 2)
    return np.array(page)


def slip_template(reference: bytes, **changes: dict[str, object]) -> dict[str, object]:
    regions: dict[str, dict[str, object]] = {f"price{row}": {"box": cell(row, 2)} for row in range(4)}
    regions["customer"] = {"box": [COMB[0] - 8, COMB[1] - 8, COMB[2] * COMB[3] + 16, 86]}
    regions["checked"] = {"box": [CHECK_BOX[0] - 8, CHECK_BOX[1] - 8, 56, 56], "type": "checkbox"}
    listed = [{"name": name, **region, **changes.get(name, {})} for name, region in regions.items()]
    return {"reference": f"data:image/png;base64,{base64.b64encode(reference).decode()}", "regions": listed}


class Writer:
    """Writes on a layer of ink, from 0 to 1."""

    def __init__(self, glyphs: Sequence[Glyph], rng: np.random.Generator, size: tuple[int, int] = SIZE) -> None:
        self._glyphs, self.rng = glyphs, rng
        self.ink: Array = np.zeros(size[::-1], np.float32)

    def number(self, digits: int) -> str:
        return str(self.rng.integers(10 ** (digits - 1), 10**digits))

    def write(self, text: str, x: float, y: float, height: float) -> float:
        """From the left and the middle. Returns the right."""
        for character in text:
            x = self._character(character, x, y, height) + height * self.rng.uniform(0.08, 0.25)
        return x

    def stroke(self, *points: tuple[float, float], pen: float = 3) -> None:
        line = np.zeros(self.ink.shape, np.uint8)
        cv2.polylines(
            line, [np.rint(np.multiply(points, 8)).astype(np.int32)], False, (255,), round(pen), cv2.LINE_AA, 3
        )
        np.maximum(self.ink, line / np.float32(255), out=self.ink)

    def on(self, paper: Array, colour: tuple[int, ...] | None = None) -> Array:
        colour = colour or (BLACK, BLUE)[self.rng.integers(2)]
        return np.asarray(paper * (1 - self.ink[..., None] * (1 - np.array(colour, np.float32) / 255)))

    def _character(self, character: str, x: float, y: float, height: float) -> float:
        rng, pen = self.rng, max(2, height / 14)
        if character in "()":
            turns, side = np.linspace(-1, 1, 9), 1 if character == "(" else -1
            bulge = rng.uniform(0.15, 0.28) * height
            self.stroke(
                *zip(x + bulge * (side * (turns**2 - 0.5) + 0.5), y + 0.62 * height * turns, strict=True), pen=pen
            )
            return x + bulge
        if character in "½¼¾":
            upper, lower = {"½": ("1", "2"), "¼": ("1", "4"), "¾": ("3", "4")}[character]
            if rng.random() < 0.5:
                self._character(upper, x + 0.2 * height, y - 0.38 * height, 0.5 * height)
                self._character(lower, x + 0.15 * height, y + 0.38 * height, 0.5 * height)
                self.stroke((x, y), (x + 0.7 * height, y), pen=pen)
                return x + 0.7 * height
            right = self._character(upper, x, y - 0.28 * height, 0.52 * height)
            self.stroke((right + 0.5 * height, y - 0.55 * height), (right - 0.15 * height, y + 0.55 * height), pen=pen)
            return self._character(lower, right + 0.35 * height, y + 0.28 * height, 0.52 * height)
        if character == ".":
            self.stroke(*[(x + pen, y + 0.43 * height)] * 2, pen=2 * pen)
            return x + 2 * pen
        start = int(rng.integers(len(self._glyphs) - 100))
        own = next(glyph for glyph in (*self._glyphs[start:], *self._glyphs) if glyph.label == character)
        ink = rescale(own.ink, height / max(own.ink.shape)).clip(0, 1)
        under = self.ink[round(y - len(ink) / 2) :, round(x) :][: len(ink), : ink.shape[1]]
        np.maximum(under, ink[: len(under), : under.shape[1]], out=under)
        return x + len(ink[0])


def scanned_in_colour(page: Array, rng: np.random.Generator, turned: bool = True) -> bytes:
    size = page.shape[1], len(page)
    if turned:
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(-1.5, 1.5), 1)
        page = cv2.warpAffine(page.astype(np.float32), turn, size, borderValue=(255, 255, 255))
    pixels = (0.97 * cv2.GaussianBlur(page.astype(np.float32), (0, 0), 0.6) + rng.normal(0, 2, (*size[::-1], 1))).clip(
        0, 255
    )
    return cv2.imencode(".jpg", pixels[..., ::-1].astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _on_slip(writer: Writer, paper: Array | None = None, **texts: str) -> Case:
    page = writer.on(blank_slip() if paper is None else paper)
    return Case(
        scanned_in_colour(page, writer.rng),
        dict.fromkeys([*(f"price{row}" for row in range(4)), "customer", "checked"], "") | texts,
    )


def _in_price(writer: Writer, text: str, row: int = 1) -> None:
    writer.write(
        text,
        COLUMNS[2] + writer.rng.uniform(15, 40),
        ROWS[row] + writer.rng.uniform(36, 44),
        writer.rng.uniform(38, 48),
    )


def brackets(writer: Writer) -> Case:
    _in_price(writer, text := f"({writer.number(3)})")
    return _on_slip(writer, price1=text)


def fractions(writer: Writer) -> Case:
    _in_price(writer, text := writer.number(1) + writer.rng.choice(list("½¼¾")))
    return _on_slip(writer, price1=text)


def past_the_wall(writer: Writer) -> Case:
    writer.write(text := writer.number(4), COLUMNS[3] - writer.rng.uniform(105, 125), ROWS[1] + 40, 44)
    _in_price(writer, under := writer.number(3), 2)
    return _on_slip(writer, price1=text, price2=under)


def hanging(writer: Writer) -> Case:
    writer.write(text := writer.number(4), COLUMNS[2] + 30, ROWS[2] - writer.rng.uniform(0, 14), 44)
    return _on_slip(writer, price1=text)


def corrected(writer: Writer) -> Case:
    x, y = COLUMNS[2] + 40, ROWS[1] + 56
    right = writer.write(writer.number(3), x, y, 34)
    for _ in range(writer.rng.integers(1, 3)):
        writer.stroke((x - 6, y + writer.rng.uniform(-6, 6)), (right, y + writer.rng.uniform(-6, 6)))
    writer.write(text := writer.number(3), x + writer.rng.uniform(-10, 30), y - 38, 28)
    return _on_slip(writer, price1=text)


def comb_gap(writer: Writer) -> Case:
    text, gap = writer.number(7), writer.rng.integers(1, 7)
    for place, digit in enumerate(text):
        writer.write(digit, COMB[0] + (place + int(place >= gap)) * COMB[3] + 14, COMB[1] + 35, 40)
    return _on_slip(writer, customer=text)


def ticked(writer: Writer) -> Case:
    rng, (x, y, side) = writer.rng, CHECK_BOX
    strokes = [[(0.15, 0.5), (0.4, 0.85), (1.1, -0.1)]], [[(0.1, 0.1), (0.9, 0.9)], [(0.9, 0.1), (0.1, 0.9)]]
    filling = [[(0.15 + 0.7 * (step % 2), 0.1 + step / 16) for step in range(14)]]
    for stroke in (*strokes, filling)[rng.integers(3)]:
        writer.stroke(
            *(np.array(stroke) + rng.normal(0, 0.05, (len(stroke), 2))) * side + (x, y), pen=rng.uniform(1.5, 3.5)
        )
    page = writer.on(blank_slip(), PENCIL if rng.random() < 0.4 else None)
    return Case(scanned_in_colour(page, rng), {"checked": "X"})


def folded(writer: Writer) -> Case:
    _in_price(writer, first := writer.number(2), 0)
    _in_price(writer, second := writer.number(3), 2)
    rng, page = writer.rng, np.pad(writer.on(blank_slip()), ((110, 110), (130, 130), (0, 0)), constant_values=70)
    ys, xs = np.indices(page.shape[:2], np.float32)
    past = xs - rng.uniform(450, 800)
    lift, shade = float(rng.uniform(0.04, 0.09) * rng.choice([-1, 1])), np.where(past > 0, 0.85, 0.65)[..., None]
    bent = cv2.remap(
        page.astype(np.float32),
        xs + 0.04 * np.abs(past),
        ys + lift * (np.abs(past) - 300),
        cv2.INTER_LINEAR,
        borderValue=(70,) * 3,
    )
    return Case(scanned_in_colour(shade * bent, rng), {"price0": first, "price1": "", "price2": second, "price3": ""})


def dropped_out(writer: Writer) -> Case:
    """Of a slip that is printed in red."""
    _in_price(writer, text := writer.number(3))
    black = np.repeat(blank_slip(colour=(255, 255, 255))[..., :1], 3, axis=2)
    return _on_slip(writer, black, price1=text)


def _cut_out(writer: Writer, text: str, paper: Array) -> Case:
    return Case(scanned_in_colour(writer.on(paper)[:280, :440], writer.rng), {"": text})


def stamped(writer: Writer) -> Case:
    rng, stamp = writer.rng, np.zeros(SIZE[::-1], np.uint8)
    writer.write(text := writer.number(4), 100, 140, 56)
    x, y = int(rng.integers(170, 250)), int(rng.integers(120, 160))
    for radius in (125, 84):
        cv2.circle(stamp, (x, y), radius, (255,), 3, cv2.LINE_AA)
    for place, letter in enumerate("ACCOUNTS*QUAY*STREET*"):
        at = round(x - 10 + 104 * np.sin(place * 0.3)), round(y + 10 - 104 * np.cos(place * 0.3))
        cv2.putText(stamp, letter, at, cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255,), 2, cv2.LINE_AA)
    cv2.putText(stamp, "PAID", (x - 55, y + 15), cv2.FONT_HERSHEY_DUPLEX, 1.5, (255,), 4, cv2.LINE_AA)
    cover = stamp[..., None] / np.float32(255) * rng.uniform(0.7, 1)
    return _cut_out(writer, text, 255 - cover * (255 - np.array(RED, np.float32)))


def highlighted(writer: Writer) -> Case:
    rng, paper = writer.rng, np.full((*SIZE[::-1], 3), 255, np.uint8)
    right, half = writer.write(text := writer.number(4), 100, 140, 56), rng.uniform(22, 38)
    band = [(90, 140 - half), (right + 15, 136 - half), (right + 5, 136 + half), (78, 140 + half)]
    cv2.fillConvexPoly(paper, np.array(band, np.int32), (255, 115, 185), cv2.LINE_AA)
    return _cut_out(writer, text, paper)


def touching_point(writer: Writer) -> Case:
    whole, cents = writer.number(2), writer.number(2)
    writer.write(whole, 80, 140, 56)
    foot = int(np.flatnonzero((writer.ink[158:170] > 0.5).any(axis=0)).max(initial=150))
    writer.stroke(*[(foot + 3, 164)] * 2, pen=8)
    writer.write(cents, max(foot + 8, np.flatnonzero(writer.ink.any(axis=0))[-1]) + 6, 140, 56)
    return _cut_out(writer, f"{whole}.{cents}", np.full((*SIZE[::-1], 3), 255, np.uint8))


Situation = Callable[[Writer], Case]
ON_THE_SLIP: list[Situation] = [
    brackets,
    fractions,
    past_the_wall,
    hanging,
    corrected,
    comb_gap,
    ticked,
    folded,
    dropped_out,
]
CUT_OUT: list[Situation] = [stamped, highlighted, touching_point]


class Outcome(NamedTuple):
    right: bool  # In every field.
    sure: bool  # Of the fields that are wrong, if any are; else of all.
    case: Case
    fields: dict[str, Prediction]


def outcomes(model: Recognizer, situation: Situation, glyphs: Sequence[Glyph], count: int) -> Iterator[Outcome]:
    """A field that was cut out is read with no option. A gap must be flagged, whatever is read around it."""
    blank = blank_slip(colour=(240, 130, 130) if situation is dropped_out else BLACK)
    template = slip_template(cv2.imencode(".png", blank[..., ::-1])[1].tobytes()) if situation in ON_THE_SLIP else None
    for seed in range(count):
        case = situation(Writer(glyphs, np.random.default_rng(seed)))
        answer = model.predict(case.picture, template=template)
        fields = {name: (answer.fields or {}).get(name, answer) for name in case.texts}
        wrong = [field for name, field in fields.items() if field.text != case.texts[name]]
        if situation is comb_gap:
            wrong = [] if any(each.code == "gap" for each in answer.warnings) else [fields["customer"]]
        is_sure = [(field.confidence or 0) >= 0.9 for field in wrong or fields.values()]
        yield Outcome(not wrong, any(is_sure) if wrong else all(is_sure), case, fields)
