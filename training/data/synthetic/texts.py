"""What people write in a field: counts, amounts, dates, times and codes."""

from random import Random

from capsserve.reading.alphabet import DIGITS, FRACTIONS, OTHER, SIGNS


def number_text(length: int, random: Random) -> list[str]:
    """About `length` characters, with a digit among them."""
    kind = random.random()
    if random.random() < 0.035:
        return [*(_digits(min(length - 1, 3), random) if length > 1 else ""), *_fraction(random)]
    if length > 2 and random.random() < 0.03:  # A loss, as accountants write it.
        inside = _amount(length - 2, random) if random.random() < 0.4 else _digits(length - 2, random)
        return ["(", *inside.strip("-=/."), ")"]
    if kind < 0.34 or length < 2:
        text = _digits(length, random)
        if random.random() < 0.08:
            text = text[: max(1, length - 1)] + "."
        elif length > 1 and random.random() < 0.025:
            return [*text[:-1], OTHER]
    elif kind < 0.5:  # A measurement.
        digits = _digits(max(2, length - random.randint(0, 1)), random)
        cut = max(1, len(digits) - random.choice([1, 1, 1, 2, 2, 3]))
        text = digits[:cut] + random.choice("..,,,") + digits[cut:]
        if random.random() < 0.12:  # A nought before the point is often left out.
            text = "." + digits[-3:]
    elif kind < 0.81:
        text = _amount(length, random)
    elif kind < 0.93:
        text = _groups(length, random)
    elif kind < 0.965:
        text = random.choice("--+") + _digits(length - 1, random)
    else:  # Any character anywhere, so that no pattern is taken for granted.
        characters = list(_digits(length - 1, random))
        for _ in range(random.randint(1, 2)):
            mark = random.choice([*(sign for sign in SIGNS if sign not in "()"), *[OTHER] * 14])
            inner = mark in "/,:" and len(characters) > 1  # A stroke at either end is a 1, however it leans.
            if inner or mark not in "/,:":
                characters.insert(random.randint(inner, len(characters) - inner), mark)
        return characters
    return list(text)


def _fraction(random: Random) -> list[str]:
    return [*" " * (random.random() < 0.25), *random.choices(list(FRACTIONS), [3, 2, 2])]


def _digits(count: int, random: Random) -> str:
    text = ""
    repeating = random.choice([0.03, 0.03, 0.1, 0.5])
    for _ in range(max(1, count)):
        text += text[-1] if text and random.random() < repeating else random.choice(DIGITS)
    return (
        "1" + text[1:] if random.random() < 0.12 else text
    )  # Real numbers start with 1 more often than with any other digit.


def _amount(length: int, random: Random) -> str:
    thousands, decimal = random.choice([(".", ","), (",", ".")] * 2 + [(" ", ",")])
    before = random.choices(["", "$", "€", "-", "="], [70, 23, 3, 3.5, 0.5])[0]
    after = random.choices(["", ".", "-", ".-", ",-", "=", ".=", "%", "€", "/"], [48, 7, 14, 10, 1, 11, 4, 2, 2, 0.1])[
        0
    ]
    room = length - len(before) - len(after) // 2
    cents = ""
    if room > 2 and random.random() < 0.35:
        cents = decimal + ("00" if random.random() < 0.25 else _digits(random.choice([1, 2, 2, 2]), random))
    whole = _digits(room - len(cents) - (room - len(cents)) // 5, random)
    if len(whole) > 1 and random.random() < 0.42:
        zeros = random.randint(1, len(whole) - 1)
        whole = whole[:-zeros] + "0" * zeros
    if random.random() < 0.7:
        whole = thousands.join(whole[max(0, end - 3) : end] for end in range(len(whole), 0, -3)[::-1])
    return before + whole + cents + after


def _groups(length: int, random: Random) -> str:
    """A date, a time, a fraction or a telephone number."""
    if length > 5 and random.random() < 0.5:
        day, month = (f"{random.randint(1, most):0{random.choice([1, 2, 2])}}" for most in (31, 12))
        year = str(random.randint(1930, 2040))[0 if length > 7 else 2 :]
        return random.choice("///.-").join([*random.sample([day, month], 2), year])
    separator, text = random.choice("//--..:: "), _digits(random.randint(1, 2), random)
    while len(text) < length - 1:
        text += separator + _digits(min(random.choice([1, 2, 2, 2, 4]), length - len(text) - 1), random)
    return text
