"""What pages hold: tables, running text, forms and jottings."""

import math
from random import Random

from .sheets import Ruler, Sheet
from .sprites import Kind, Sprite, Sprites
from .stationery import Extent

_COLUMNS: dict[Kind | None, float] = {
    "number": 58, "word": 7, "letter": 7, "printed word": 11, "printed number": 13, None: 4,
}  # fmt: skip
_HEADINGS: tuple[Kind | None, ...] = (None, None, None, None, "printed word", "printed word", "printed number")


class Page:
    """One writer and one printer fill parts of a sheet."""

    def __init__(self, sprites: Sprites, sheet: Sheet, random: Random) -> None:
        self._sprites, self._sheet, self._random = sprites, sheet, random
        self._writer = random.randrange(10**6)
        self._type_size = random.uniform(0.5, 1.05)

    def table(self, area: Extent) -> None:
        random, sheet = self._random, self._sheet
        left, top, right, bottom = area
        pitch = random.choice([random.uniform(1.08, 1.6), random.uniform(1.3, 2.2), random.uniform(1.5, 4)])
        rows = [top + pitch * row for row in range(max(1, math.floor((bottom - top) / pitch)) + 1)]
        across, down = random.choices([(True, True), (False, True), (True, False), (False, False)], [55, 22, 8, 15])[0]
        ruler, filled = self._ruler(), random.choice([1, 1, 1, 0.9, 0.6, 0.3, 0.08])
        heading, alike = random.choice(_HEADINGS), random.choice([None, self._characters()])
        padding = random.choice([random.uniform(0.12, 0.7), random.uniform(0.4, 1.5), random.uniform(0.5, 3.5)])
        if down and random.random() < 0.18:  # Numbers that fill their cells from wall to wall.
            padding, alike, filled = random.uniform(0, 0.3), random.randint(2, 5), 1
        walls = [left]
        while walls[-1] < right - 1:
            [kind] = random.choices(list(_COLUMNS), list(_COLUMNS.values()))
            characters = random.randint(3, 8) if kind in ("word", "printed word") else alike or self._characters()
            if kind == "printed number" and random.random() < 0.5:
                characters = random.randint(4, 8)
            if len(rows) < 4 and kind == "number":  # One row of single digits is a comb.
                characters = max(2, characters)
            cells = self._column(kind, characters, len(rows) - 1, filled)
            if heading:
                cells[0] = self._pick(heading, characters if heading == "printed number" else min(6, characters + 1))
            widest = max((self._size(cell) * cell.length for cell in cells if cell), default=0.7 * characters)
            width = max(1.1, widest * random.uniform(0.85, 1) + padding * random.uniform(0.7, 1.3) + 1.1 * (not down))
            self._fill(cells, (walls[-1], top, walls[-1] + width, rows[-1]), pitch, down)
            walls.append(walls[-1] + width)
        if across:
            own = ruler if random.random() < 0.7 else self._ruler()
            for y in rows:
                sheet.rule((left, y), (walls[-1], y), own)
        for x in walls if down else ():
            sheet.rule((x, top), (x, rows[-1]), ruler._replace(width=ruler.width * random.choice([1, 1, 1, 1, 2])))
        if down and random.random() < 0.4:  # A frame, often double.
            step = random.choice([0, random.uniform(0.15, 0.35)])
            self._box(
                (left - step, top - step, walls[-1] + step, rows[-1] + step), ruler._replace(width=2 * ruler.width)
            )

    def text(self, area: Extent) -> None:
        """Lines of words, by hand or in print, with a number among the written ones now and then."""
        random, (left, y, right, bottom) = self._random, area
        kind: Kind = random.choice(["word", "printed word"])
        size = self._type_size if kind == "printed word" else 1
        pitch, numbers = size * random.uniform(1.4, 2.8), random.choice([0, 0.1, 0.3])
        while (y := y + pitch) < bottom:
            x, end = left + random.uniform(0, 1), right - (right - left) * random.random() ** 4
            while x < end:
                is_number = random.random() < numbers and kind == "word"
                word = self._pick("number", self._characters()) if is_number else self._pick(kind, random.randint(2, 8))
                space = size * (random.uniform(0.5, 1.3) if kind == "word" else 0.5)
                self._sheet.put(word, x + size * word.length / 2, y - pitch / 2 + random.gauss(0, 0.04), size)
                x += size * word.length + space + 0.8 * is_number

    def form(self, area: Extent) -> None:
        """Printed labels, each with a box, a comb or a line to write on."""
        random, sheet, (left, y, right, bottom) = self._random, self._sheet, area
        ruler, filled = self._ruler()._replace(wobble=0), random.choice([1, 0.8, 0.5, 0])
        while (y := y + (pitch := random.uniform(2.3, 4.5))) < bottom + 1:
            x, middle, half = left + random.uniform(0, 1.5), y - pitch / 2, random.uniform(0.62, 0.95)
            while x < right:
                label = self._pick("printed word", random.randint(3, 8))
                sheet.put(label, x + self._type_size * label.length / 2, middle, self._type_size)
                x += self._type_size * label.length + random.uniform(0.4, 2)
                kind: Kind = random.choice(["boxed", "boxed", "boxed", "number", "number", "number", "word"])
                entry = self._pick(kind, random.randint(2, 9) if kind != "number" else self._characters())
                indent = entry.indent if entry.pitch else random.uniform(0.15, 1)
                if random.random() < filled:
                    sheet.put(entry, x + indent + entry.length / 2, middle + random.gauss(0, 0.1), 1)
                width = indent + entry.length + random.uniform(0, 3)
                if entry.pitch:
                    width = self._comb((x, middle - half, x + width, middle + half), entry.pitch, ruler)
                elif random.random() < 0.55:
                    self._box((x, middle - half, x + width, middle + half), ruler)
                else:
                    sheet.rule((x, middle + 0.8 * half), (x + width, middle + 0.8 * half), ruler)
                x += width + random.uniform(1, 8)

    def jottings(self, area: Extent) -> None:
        """A few numbers and words of any size, anywhere."""
        random, (left, top, right, bottom) = self._random, area
        taken: list[Extent] = []
        for _ in range(random.choice([0, 1, 1, 1, 2, 4, 9])):
            kind: Kind = "number" if random.random() < 0.7 else random.choice(["word", "printed word"])
            sprite = self._pick(kind, self._characters() if kind == "number" else random.randint(3, 8))
            size = math.exp(random.uniform(0, 1.1)) if taken and random.random() < 0.4 else 1
            x, y = random.uniform(left, right), random.uniform(top, bottom)
            across, down = size * (sprite.length / 2 + 0.8), size * 0.65
            if all(abs(x - each[0]) > across + each[2] or abs(y - each[1]) > down + each[3] for each in taken):
                taken.append((x, y, across, down))
                self._sheet.put(sprite, x, y, size)

    def _column(self, kind: Kind | None, characters: int, rows: int, filled: float) -> list[Sprite | None]:
        random = self._random
        if kind is None:
            return [None] * rows
        writer = self._writer if random.random() < 0.85 else random.randrange(10**6)
        filled, ragged = 1 if kind.startswith("printed") else filled, random.choice([0, 0.15, 0.5])
        return [
            self._sprites.pick(kind, writer, max(1, characters - (random.random() < ragged)), random)
            if random.random() < filled
            else None
            for _ in range(rows)
        ]

    def _fill(self, cells: list[Sprite | None], area: Extent, pitch: float, walled: bool) -> None:
        random, (left, top, right, _) = self._random, area
        level = random.uniform(0.25, 0.7) if random.random() < 0.12 else 1  # A column in pencil.
        side, drop = random.choice([0, 0, -0.7, 0.7]), random.uniform(-0.1, 0.4) * (pitch - 0.9)
        for row, cell in enumerate(cells):
            y = top + (row + 0.5) * pitch
            if cell is None:
                if random.random() < 0.06:
                    self._filler((left + right) / 2, y)
                continue
            unrest = 0 if cell.printed else 1
            size = min(self._size(cell) * math.exp(random.gauss(0, 0.08 * unrest)), pitch * 0.95)
            room = right - left - (0.15 if walled else 1.1)
            squeeze = max(0.5, min(1, room / (size * cell.length)))
            spare = max(0, room - size * cell.length * squeeze) / 2
            x = (left + right) / 2 + spare * max(-1, min(1, side + random.gauss(0, 0.3 * unrest)))
            y += unrest * (drop + random.gauss(0, min(0.2, 0.12 * (pitch - 0.9))))
            if walled and unrest and spare > 0.6 and random.random() < 0.04:  # It runs through the wall.
                x = right - size * cell.length / 2 + random.uniform(0, 0.4)
            if unrest and pitch > 2 and random.random() < 0.03:  # A correction above what is struck out.
                self._sheet.put(self._pick("struck", random.randint(1, 3)), x, y + 0.4, 0.9, level, squeeze)
                y, size = y - 0.6, 0.8 * size
            self._sheet.put(cell, x, y, size, level * random.uniform(0.8, 1.1), squeeze)

    def _filler(self, x: float, y: float) -> None:
        """A dash for "nothing", or two short strokes for "the same"."""
        pen = Ruler(self._random.uniform(0.05, 0.1), 1)
        if self._random.random() < 0.5:
            self._sheet.rule((x - 0.3, y), (x + 0.3, y + self._random.gauss(0, 0.05)), pen, counts=False)
            return
        for start in (x, x + 0.18):
            self._sheet.rule((start, y - 0.15), (start - 0.07, y + 0.15), pen, counts=False)

    def _comb(self, area: Extent, pitch: float, ruler: Ruler) -> float:
        """Its inner walls part the digits of one number, and so are not marked as rules. Returns its width."""
        left, top, right, bottom = area
        boxes, open_top = math.ceil((right - left) / pitch), self._random.random() < 0.3
        for wall in range(boxes + 1):
            x = left + wall * pitch
            self._sheet.rule((x, bottom - 0.45 if open_top else top), (x, bottom), ruler, counts=wall in (0, boxes))
        for y in (bottom,) if open_top else (top, bottom):
            self._sheet.rule((left, y), (left + boxes * pitch, y), ruler)
        return boxes * pitch

    def _box(self, area: Extent, ruler: Ruler) -> None:
        left, top, right, bottom = area
        for x, y in ((left, top), (right, bottom)):
            self._sheet.rule((left, y), (right, y), ruler)
            self._sheet.rule((x, top), (x, bottom), ruler)

    def _ruler(self) -> Ruler:
        random = self._random
        if random.random() < 0.22:
            return Ruler(random.uniform(0.05, 0.13), random.uniform(0.7, 1), wobble=random.uniform(0.01, 0.07))
        dashes = random.uniform(0.15, 0.45) * (random.random() < 0.12)
        return Ruler(
            min(0.13, math.exp(random.gauss(-3.1, 0.45))), random.choice([1, 1, random.uniform(0.2, 1)]), dashes
        )

    def _characters(self) -> int:
        return self._random.choices(range(1, 9), [18, 32, 22, 13, 5, 5, 3, 2])[0]

    def _pick(self, kind: Kind, characters: int) -> Sprite:
        return self._sprites.pick(kind, self._writer, characters, self._random)

    def _size(self, sprite: Sprite) -> float:
        return self._type_size if sprite.printed else 1
