"""What the API's description tells beside its schemas: an answer of each kind, and every code."""

from typing import Any

_DIGIT = {"kind": "digit", "text": "7", "digits": [7], "boxes": [[41, 30, 96, 142]], "confidence": 0.998}
_NUMBER = {"kind": "number", "text": "12.50", "digits": [1, 2, 5, 0], "confidence": 0.991}
_CELL = {"text": "12.50", "value": 12.5, "confidence": 0.991, "box": [210, 88, 120, 44], "warnings": []}
_WORDS = {
    "text": "",
    "value": None,
    "confidence": 1.0,
    "box": [40, 88, 170, 44],
    "warnings": [{"code": "not_a_number"}],
}

# Shortened to what tells them apart.
EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "empty": ("Nothing is written, or no number.", {"kind": "empty", "text": "", "digits": [], "confidence": 0.997}),
    "digit": ("One digit.", _DIGIT),
    "overlap": (
        "Two digits on top of each other, the likelier first. Two side by side are a number.",
        {"kind": "overlap", "text": "43", "digits": [4, 3], "confidence": 0.96},
    ),
    "number": ("One number of any length, as it is written.", _NUMBER),
    "page": (
        "Several numbers, and the tables that they stand in.",
        {
            "kind": "page",
            "text": "12.50\t7",
            "numbers": [_NUMBER, _DIGIT],
            "tables": [{"box": [40, 44, 410, 88], "rows": [[_WORDS, _CELL]]}],
        },
    ),
    "form": (
        "A page that was read with a template.",
        {
            "kind": "form",
            "text": "",
            "fields": {"fee": _NUMBER | {"value": 12.5}, "paid": {"kind": "checkbox", "text": "X", "value": True}},
        },
    ),
    "document": (
        "A PDF or a TIFF of several pages.",
        {"kind": "document", "text": "7\f12.50", "pages": [_DIGIT | {"page": 1}, _NUMBER | {"page": 2}]},
    ),
}

WARNINGS = {
    "ambiguous_value": "The text has more than one meaning, or none as a number, so there is no value.",
    "between_fields": "Writing stands between two fields or cells, and may be the other's.",
    "blank_page": "The page is blank, as the back of a sheet is.",
    "crossed_out": "Something is struck out, and was left out.",
    "cut_off": "The picture's edge cuts the field.",
    "gap": "A box of a comb is empty between two that are filled.",
    "invalid_value": "The text does not fit its field's type or range.",
    "low_confidence": "The confidence is below min_confidence.",
    "multiple_pages": "Only the first page or frame was read.",
    "no_ink": "A count of digits was asked of an empty picture, so the answer is a guess.",
    "not_a_digit": "A mark was left out, such as a letter.",
    "not_a_number": "A cell holds words; or writing that may be a number was taken for a word.",
    "page_mismatch": "The page may be another than the template's.",
    "several_digits": "One digit or pair was asked for, and there are more.",
    "several_lines": "One number was expected, and there is a second.",
    "sideways": "The writing was turned a quarter turn to be read.",
    "small_writing": "Some writing is too small to read.",
    "sum_mismatch": "A sum that it is part of does not add up.",
    "upside_down": "The writing was turned round to be read.",
    "wrong_length": "A field does not hold as many digits as its region says.",
}

PICTURE_ERRORS = {
    "damaged_image": "The file, or a picture inside its page, is cut short or corrupt.",
    "empty_file": "The file has no content.",
    "encrypted_file": "The PDF needs a password.",
    "not_an_image": "The file is in no format that is read.",
    "page_mismatch": "The page is not of the template's form.",
    "page_too_complex": "A page of a PDF takes too long or too much memory to draw.",
    "preparation_failed": "Something unforeseen went wrong with this picture.",
    "region_outside": "On one field: its region is not in the picture.",
    "too_large_for_raw": "A raw picture is larger than the model's input.",
    "too_many_digits": "A number has more than 64 digits.",
    "too_many_numbers": "A page has more than 5,000 numbers.",
    "too_many_pages": "A file has more than 2,000 pages.",
    "too_many_pixels": "A picture is larger than the server takes.",
}

REQUEST_ERRORS = {
    "bad_request": "400. An option or the body is wrong.",
    "unauthenticated": "401. The API key is missing or wrong.",
    "unknown_model": "404. No such model is loaded.",
    "unknown_route": "404. There is no such route.",
    "wrong_method": "405. The route takes another method.",
    "read_timeout": "408. The upload stalled.",
    "request_too_large": "413. The body has too many bytes.",
    "too_many_images": "413. The request has too many pictures or pages.",
    "answer_too_large": "413. The answer would be too large: send fewer pictures.",
    "unsupported_encoding": "415. The Content-Encoding is unknown.",
    "overloaded": "429. Try again after Retry-After seconds.",
    "internal_error": "500. The server's log has the cause.",
    "shutting_down": "503. Try again.",
}
