"""Requests of a few kilobytes, once compressed, that stand for far more than any valid one."""

import base64
import gzip
import json
from collections.abc import Callable

import numpy as np

from capsserve.service.grpc.messages import message_class
from tests.harness.camera import encode

_PREDICT, _INFER = "/v1/predict", "/v2/models/digits/infer"
_MILLION = 10**6

Request = tuple[str, dict[str, str], bytes]  # The path, the headers and the body.


def _listed(value: bytes, count: int) -> bytes:
    return b"[" + (value + b",") * (count - 1) + value + b"]"


def _regions() -> bytes:
    return b'{"regions":' + _listed(b"{}", _MILLION) + b"}"


def _zipped(path: str, body: bytes, content_type: str = "application/json") -> Request:
    return path, {"content-encoding": "gzip", "content-type": content_type}, gzip.compress(body, 1)


def oversized_requests() -> dict[str, Callable[[], Request]]:
    part = b'--b\r\nContent-Disposition: form-data; name="template"\r\n\r\n%s\r\n--b--\r\n'
    return {
        "regions": lambda: _zipped(_PREDICT, b'{"image":"","template":%s}' % _regions()),
        "regions in a form": lambda: _zipped(_PREDICT, part % _regions(), "multipart/form-data; boundary=b"),
        "lists": lambda: _zipped(_PREDICT, b'{"x":%s}' % _listed(b"[]", 10 * _MILLION)),
        "lists in v2": lambda: _zipped(_INFER, b'{"x":%s}' % _listed(b"[]", _MILLION)),
        "numbers in v2": lambda: _zipped(_INFER, b'{"x":%s}' % _listed(b"0", 15 * _MILLION)),
        "strings in v2": lambda: _zipped(_INFER, b'{"x":%s}' % _listed(b'"ab"', _MILLION)),
        "lists for the index": lambda: _zipped("/v2/repository/index", b'{"x":%s}' % _listed(b"[]", _MILLION)),
    }


def oversized_messages() -> dict[str, Callable[[], bytes]]:
    def message(**fields: object) -> bytes:
        serialized: bytes = message_class("ModelInferRequest")(model_name="digits", **fields).SerializeToString()
        return serialized

    tensor = {"name": "encoded", "datatype": "BYTES", "shape": [1], "contents": {"bytes_contents": [b""]}}
    return {
        "inputs": lambda: message() + b"\x2a\x00" * 15 * _MILLION,
        "integers": lambda: message(inputs=[{"contents": {"int64_contents": [0] * _MILLION}}]),
        "regions": lambda: message(inputs=[tensor], parameters={"template": {"string_param": _regions().decode()}}),
    }


def busy_form(pages: int = 20) -> bytes:
    """A valid request: 400 regions on each page, every one of them the whole of it."""
    page = np.full((1500, 1500), 255, np.uint8)
    page[700:730, 100:1400:20] = 0
    template = {"regions": [{"name": str(index), "box": [0, 0, 1500, 1500]} for index in range(400)]}
    return json.dumps({"images": [base64.b64encode(encode(page)).decode()] * pages, "template": template}).encode()
