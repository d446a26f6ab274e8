"""The classes of a line reader."""

DIGITS = tuple("0123456789")
SIGNS = tuple(".,-+/:$=%€")
OTHER = "other"  # A letter, or any mark that no number holds.
CROSSED_OUT = "crossed-out"

ALPHABET = (*DIGITS, *SIGNS, OTHER, CROSSED_OUT)
