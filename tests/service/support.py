"""Helpers for tests that talk to a started server."""

import base64
import json
import socket
from contextlib import contextmanager

import httpx
import numpy as np
import tritonclient.grpc
import tritonclient.http
from PIL import Image, ImageOps
from tritonclient.utils import np_to_triton_dtype

from tests.harness.servers import HOST, run_capsserve, wait_until
from tests.support import SAMPLES, sample_digits

__all__ = ["start_server", "wait_until"]

start_server = run_capsserve

SEVEN = (SAMPLES / "seven.png").read_bytes()
OVERLAP = (SAMPLES / "overlap.png").read_bytes()
PATIENCE = 120

_CLEAR_EXAMPLE = 2


def http_client(server, **options):
    return httpx.Client(**{"base_url": server.url, "timeout": PATIENCE, "trust_env": False} | options)


def in_base64(content):
    return base64.b64encode(content).decode()


def as_tensor(pixels):
    return (pixels[:, None] / 255).astype(np.float32)


def written(text, side=84):
    """A number in dark ink on white paper, each digit the same clear one from the MNIST sample."""
    images, labels = sample_digits()
    row = np.hstack([images[labels == int(digit)][_CLEAR_EXAMPLE] for digit in text])
    return ImageOps.expand(Image.fromarray(255 - row).resize((side * len(text), side)), side // 7, 255)


def only_prediction(response):
    assert response.status_code == 200, response.text
    (prediction,) = response.json()["predictions"]
    return prediction


def assert_refused(response, status, code, *words):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error["code"] == code
    for word in words:
        assert word in error["message"]


def triton_infer(client, content, model="digits", outputs=None, **options):
    """Infer with either of Triton's clients, on a tensor or on a list of files."""
    module = tritonclient.grpc if isinstance(client, tritonclient.grpc.InferenceServerClient) else tritonclient.http
    name, array = ("encoded", np.array(content, object)) if isinstance(content, list) else ("image", content)
    tensor = module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    tensor.set_data_from_numpy(array)
    wanted = outputs and [module.InferRequestedOutput(output) for output in outputs]
    return client.infer(model, [tensor], outputs=wanted, **options)


@contextmanager
def raw_connection(server, start=b""):
    with socket.create_connection((HOST, server.port), PATIENCE) as connection:
        connection.sendall(start)
        yield connection


def log_entries(server):
    """Every whole line must be JSON."""
    return [json.loads(line) for line in server.log.read_text().split("\n")[:-1]]
