"""Print predictions, for `capsserve predict` and for an edge bundle's `read.py`."""

import json
import sys
from collections.abc import Iterable

from capsserve.images.notices import unread_pages
from capsserve.prediction import Prediction

from .terminal import printable


def print_predictions(predictions: Iterable[Prediction], as_json: bool) -> bool:
    """Returns whether every picture could be read."""
    failed, unread = False, 0
    for prediction in predictions:
        failed |= prediction.error is not None
        unread += sum(unread_pages(warning.code, warning.message) for warning in prediction.warnings)
        if as_json:
            print(json.dumps(prediction.to_dict()))
        elif prediction.error:
            print(f"error: {printable(prediction.error.message)}{_on_page(prediction)}", file=sys.stderr)
        else:
            print(printable(_describe(prediction)))
    if unread:
        print(f"warning: pages not read: {unread:,}; add --pages all to read them", file=sys.stderr)
    return not failed


def _describe(prediction: Prediction) -> str:
    fields = [f"{name}={field.text or ''}" for name, field in (prediction.fields or {}).items()]
    answer = prediction.text or " ".join(fields or prediction.labels) or "no digit"
    notes = [f"confidence {prediction.confidence:.3f}", *(warning.message for warning in prediction.warnings)]
    return f"{prediction.source or '-'}{_on_page(prediction)}: {answer} ({'; '.join(notes)})"


def _on_page(prediction: Prediction) -> str:
    return f" (page {prediction.page})" if prediction.page else ""
