"""A written line, before it is put on paper."""

from dataclasses import dataclass, field

from capsserve.reading.alphabet import has_figures

from .glyphs import Glyph

_LOWEST = 0.4  # A line of flat marks is given this height.


@dataclass
class Writing:
    """A line that starts at x = 0, with digits from about y = 0 to y = 1."""

    labels: list[str] = field(default_factory=list)
    glyphs: list[Glyph] = field(default_factory=list)  # One for each label.
    strokes: list[Glyph] = field(default_factory=list)  # Joins, tails and strikes.
    pen: float = 0.08
    pitch: float | None = None  # Of the boxes that it was written in.
    printed: bool = False
    overlapping: bool = False
    lead: float = 0.0  # How far a filler stroke reaches before it.
    on_screen: bool = False  # Drawn with a mouse or a finger: clean, and with one width of stroke.

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the band that the digits run in, the pen's width included."""
        if not self.glyphs:
            return 0.0, 0.0, 1.0, 1.0
        tall = [glyph.box for glyph, label in zip(self.glyphs, self.labels, strict=True) if label not in ".,-:=+"]
        tops, bottoms = (sorted(box[side] for box in tall or [(0, 0, 0, 1)]) for side in (1, 3))
        reach = 0 if self.glyphs[0].ink is not None else self.pen / 2
        top, bottom = (tops[0] + tops[(len(tops) - 1) // 2]) / 2, (bottoms[-1] + bottoms[len(bottoms) // 2]) / 2
        spare = max(0, _LOWEST - (bottom - top)) / 2
        return (
            min(glyph.box[0] for glyph in self.glyphs) - reach - self.lead,
            top - spare - reach,
            max(glyph.box[2] for glyph in self.glyphs) + reach,
            bottom + spare + reach,
        )

    @property
    def is_number(self) -> bool:
        return has_figures("".join(self.labels))
