"""Named models, numbered versions and named templates, on a started server."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import tritonclient.grpc

from capsserve.bundle import PRETRAINED, open_bundle, read_manifest, seal_bundle
from capsserve.service.inference.repository import fingerprint
from tests.service.support import (
    SEVEN,
    assert_refused,
    http_client,
    log_entries,
    only_prediction,
    start_server,
    triton_infer,
    wait_until,
    written,
)
from tests.support import assert_one_line_error, encode, run_cli

pytestmark = pytest.mark.slow

PREDICT, INDEX = "/v1/predict", "/v2/repository/index"


def publish(repository, version, shipped="digits", name="reader"):
    return shutil.copytree(PRETRAINED / shipped, repository / name / str(version))


def sha256_of(shipped):
    return open_bundle(shipped).weights_sha256


def states(http, **body):
    return {each["version"]: (each["state"], each["reason"]) for each in http.post(INDEX, json=body).json()}


@contextmanager
def under_load(server):
    """Callers on both protocols, which note the versions that answered. Any failed request fails the test."""
    versions, done = set(), threading.Event()

    def over_http():
        with http_client(server) as http:
            while not done.is_set():
                response = http.post(PREDICT, content=SEVEN)
                assert only_prediction(response)["digits"] == [7]
                versions.add((response.json()["model_version"], response.json()["model_sha256"]))

    def over_grpc():
        with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
            while not done.is_set():
                answer = triton_infer(client, [SEVEN], "reader").get_response()
                versions.add((answer.model_version, answer.parameters["model_sha256"].string_param))

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(caller) for caller in (over_http, over_http, over_grpc)]
        try:
            yield versions
        finally:
            done.set()
    for caller in callers:
        caller.result()


def test_a_version_is_swapped_in_and_rolled_back_on_every_worker_under_load(tmp_path):
    publish(tmp_path, 9)
    with start_server("--model-repository", tmp_path, "--workers", 2) as server, http_client(server) as http:
        with under_load(server) as versions:
            wait_until(lambda: versions)
            publish(tmp_path, 10, "em-mnist")
            wait_until(lambda: server.metric("model_info", model_version="10", model_sha256=sha256_of("em-mnist")) == 2)
            wait_until(lambda: len(versions) == 2)
            assert http.get("/v2/models/reader").json()["versions"] == ["9", "10"]
            tensor = {"name": "image", "datatype": "FP32", "shape": [1, 1, 1, 1], "data": [0]}
            assert (
                http.post("/v2/models/reader/versions/9/infer", json={"inputs": [tensor]}).json()["model_version"]
                == "9"
            )
            shutil.rmtree(tmp_path / "reader" / "10")
            wait_until(lambda: server.metric("model_info", model_version="10") == 0)
        assert versions == {("9", sha256_of("digits")), ("10", sha256_of("em-mnist"))}
        assert http.post(PREDICT, content=SEVEN).json()["model_version"] == "9"
        assert http.get("/v2/models/reader/versions/10").status_code == 404
        requests = [entry for entry in log_entries(server) if entry.get("status") == "200"]
        assert {(entry["model_version"], entry["model_sha256"]) for entry in requests} == versions


def test_a_removed_version_ends_its_threads_and_frees_its_memory(tmp_path):
    publish(tmp_path, 1)
    with start_server("--model-repository", tmp_path, threads=1) as server, http_client(server) as http:
        before = server.heap_megabytes()
        publish(tmp_path, 2, "capsnet-multimnist")
        wait_until(lambda: "2" in states(http, ready=True))
        assert http.post(PREDICT, content=SEVEN).json()["model_version"] == "2"
        grown = server.heap_megabytes() - before
        shutil.rmtree(tmp_path / "reader" / "2")
        wait_until(lambda: server.heap_megabytes() - before < grown / 4)


def test_a_half_copied_or_damaged_version_is_reported_and_never_serves(tmp_path):
    publish(tmp_path, 1)
    half = publish(tmp_path, 2)
    (half / "weights.safetensors").write_bytes((half / "weights.safetensors").read_bytes()[:1000])
    (tmp_path / "reader" / "3.copying").mkdir()
    with start_server("--model-repository", tmp_path) as server, http_client(server) as http:
        assert states(http)["2"][0] == "UNAVAILABLE"
        assert "weights.safetensors does not match" in states(http)["2"][1]
        assert states(http, ready=True) == {"1": ("READY", "")}
        assert server.metric("model_load_failures", model="reader", model_version="2") == 1
        assert http.post(PREDICT, content=SEVEN).json()["model_version"] == "1"
        wait_until(lambda: any("does not match" in entry.get("cause", "") for entry in log_entries(server)))
        with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
            assert ["checksum" in each.reason for each in client.get_model_repository_index().models] == [True, False]

        shutil.copy(PRETRAINED / "digits" / "weights.safetensors", half)
        wait_until(lambda: states(http)["2"] == ("READY", ""))
        assert server.metric("model_load_failures") == 0

        (half / "encoder.onnx").unlink()  # What is loaded is whole, and goes on serving.
        wait_until(lambda: states(http)["2"][1])
        assert http.post(PREDICT, content=SEVEN).json()["model_version"] == "2"

        away = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-away"))
        wait_until(lambda: any("cannot read the model repository" in each["message"] for each in log_entries(server)))
        assert only_prediction(http.post(PREDICT, content=SEVEN))["digits"] == [7]
        away.rename(tmp_path)


def test_the_last_good_version_serves_whatever_happens_to_the_files(tmp_path):
    models, default = tmp_path / "models", tmp_path / "models" / "reader"
    publish(models, 1)
    publish(models, 7, "em-mnist", name="retired")
    with start_server("--model-repository", models) as server, http_client(server) as http, under_load(server) as seen:
        models.rename(tmp_path / "unmounted")
        models.mkdir()
        wait_until(lambda: all("gone" in reason for _, reason in states(http).values()))
        assert list(states(http, ready=True)) == ["1", "7"]
        assert server.metric("model_load_failures") == 2

        half = publish(tmp_path / "copied", 2)
        (half / "weights.safetensors").write_bytes(b"half")
        half.parent.rename(default)
        wait_until(lambda: "2" in states(http) and "7" not in states(http))
        assert http.post(PREDICT, content=SEVEN).json()["model_version"] == "1"

        shutil.copy(PRETRAINED / "digits" / "weights.safetensors", default / "2")
        wait_until(lambda: states(http) == {"2": ("READY", "")})
        publish(models, 3, "em-mnist")
        wait_until(lambda: "3" in states(http, ready=True))
        for file in (default / "3").iterdir():  # As `aws s3 sync --delete` rolls back.
            file.unlink()
        wait_until(lambda: states(http) == {"2": ("READY", "")})
        assert http.post(PREDICT, content=SEVEN).json()["model_version"] == "2"
    assert {"1", "2"} <= {version for version, _ in seen}


def test_a_change_of_owner_or_mode_is_no_change_and_a_copy_that_keeps_times_is(tmp_path):
    folder = publish(tmp_path, 1)
    before = fingerprint(folder)
    for file in folder.iterdir():
        os.chown(file, os.getuid(), os.getgid())
        file.chmod(0o660)
    assert fingerprint(folder) == before
    manifest = folder / "model.json"
    status = manifest.stat()
    manifest.write_text(manifest.read_text().replace("digits", "stigid"))
    os.utime(manifest, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(folder) != before


def test_two_fine_tunes_of_one_name_and_a_named_template(tmp_path):
    letters = shutil.copytree(PRETRAINED / "digits", tmp_path / "lr=0.1")
    seal_bundle(letters, read_manifest(letters).model_copy(update={"labels": tuple("abcdefghij")}))
    page = written("2077")
    (tmp_path / "year.json").write_text(json.dumps({"regions": [{"name": "year", "box": [0, 0, *page.size]}]}))
    flags = "--model", "plain=digits", "--model", f"letters={letters}", "--template", f"2026={tmp_path}/year.json"
    with start_server(*flags) as server, http_client(server) as http:
        listing = http.get("/v1/models").json()
        assert [(each["name"], each["model_version"]) for each in listing["models"]] == [
            ("plain", "1"),
            ("letters", "1"),
        ]
        assert listing["templates"] == ["2026"]
        assert only_prediction(http.post(PREDICT, params={"model": "letters"}, content=SEVEN))["labels"] == ["h"]
        for how in ({"params": {"template": "2026"}}, {"data": {"template": "2026"}}):
            assert (
                only_prediction(http.post(PREDICT, files={"a": encode(page)}, **how))["fields"]["year"]["text"]
                == "2077"
            )
        with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
            answer = triton_infer(client, [encode(page)], "plain", parameters={"template": "2026"})
            assert json.loads(answer.as_numpy("details")[0])["fields"]["year"]["text"] == "2077"
        assert_refused(http.post(PREDICT, params={"template": "year.json"}, content=SEVEN), 400, "bad_request", "2026")
        assert http.post(PREDICT, params={"template": f"{tmp_path}/year.json"}, content=SEVEN).status_code == 400


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model-repository", "missing"], "cannot read the model repository"),
        (["--model-repository", "models/reader"], "NAME/VERSION"),
        (["--model-repository", "models", "--model", "reader=digits"], "both a --model and in the model repository"),
        (["--template", "a=missing.json"], "cannot read template"),
    ],
)
def test_a_wrong_start_is_explained(tmp_path, flags, words):
    publish(tmp_path / "models", 1)
    assert_one_line_error(run_cli("serve", "--port", 0, "--grpc-port", 0, *flags, cwd=tmp_path, timeout=200), 2, words)
