"""The classes of a line reader."""

DIGITS = tuple("0123456789")
FRACTIONS = {"½": (1, 2), "¼": (1, 4), "¾": (3, 4)}
OTHER = "other"  # A letter, or any mark that no number holds.
CROSSED_OUT = "crossed-out"

# New classes go at the end, so that an index means the same for every reader.
ALPHABET = (*DIGITS, *".,-+/:$=%€", OTHER, CROSSED_OUT, *"()", *FRACTIONS)
SIGNS = tuple(label for label in ALPHABET if label not in (*DIGITS, OTHER, CROSSED_OUT))
STORED_ALPHABETS = ALPHABET[: ALPHABET.index("(")], ALPHABET  # What a bundle's manifest may list.


def has_figures(text: str) -> bool:
    return any(character in DIGITS or character in FRACTIONS for character in text)
