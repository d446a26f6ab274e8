"""Real Ray and a real S3 server. test_ray.py runs each of these in a network namespace of its own."""

import json
import os
import shutil
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer

from capsserve.bundle import open_bundle
from tests.scoring.support import kill_tree, read_csv, start_scoring, started, wait_for, write_digits
from tests.support import assert_one_line_error, run_cli

HEAD = "127.0.0.1:6379"  # No port is taken in a new namespace.


@pytest.fixture(autouse=True)
def sealed(tmp_path, monkeypatch):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this only through test_ray.py"
    for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        settings = {
            "HOME": tmp_path / "home",
            "XDG_CACHE_HOME": tmp_path / "cache",
            "RAY_TMPDIR": short,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9000",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        yield


class Bucket:
    def __init__(self):
        self._client = boto3.client("s3")
        self._client.create_bucket(Bucket="scans")

    def upload(self, folder):
        def put(path):
            self._client.put_object(Bucket="scans", Key=f"in/{path.relative_to(folder)}", Body=path.read_bytes())

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(put, filter(Path.is_file, folder.rglob("*"))))

    def read(self, key):
        return self._client.get_object(Bucket="scans", Key=key)["Body"].read()


@pytest.fixture
def bucket(sealed):
    server = ThreadedMotoServer("127.0.0.1", 9000, verbose=False)
    server.start()
    yield Bucket()
    server.stop()


def fill(folder, count):
    write_digits(folder, count, "{label}/{index:04}.png")
    write_digits(folder, 1, "no extension, café + 100%")
    (folder / "text.png").write_text("text")
    (folder / "empty.png").touch()
    (folder / ".DS_Store").write_text("clutter")


def test_s3(bucket, folder, score, tmp_path):
    fill(folder, 20)
    bucket.upload(folder)
    score(folder, tmp_path / "local.csv")
    out = "s3://scans/in/r.csv"
    summary = score("s3://scans/in/", out, report="s3://scans/in/r.html")
    assert bucket.read("in/r.csv") == (tmp_path / "local.csv").read_bytes()
    assert bucket.read("in/r.html").count(b"data:image/webp") == summary.images - summary.failed == 21

    write_digits(tmp_path / "more", 2)
    bucket.upload(tmp_path / "more")
    summary = score("s3://scans/in", out, report="s3://scans/in/r.html", resume=True)
    assert (summary.images, summary.scored, summary.skipped.total()) == (25, 2, 1)
    assert len(bucket.read("in/r.csv").splitlines()) == 26

    assert_one_line_error(run_cli("score", folder, "--out", out), 1, "already exists")
    assert_one_line_error(run_cli("score", "s3://scans/in", "--out", out, "--resume", "--raw"), 1, "without --raw")
    assert_one_line_error(run_cli("score", "s3://scans/none", "--out", tmp_path / "r.csv"), 1, "does not exist")
    assert_one_line_error(run_cli("score", folder, "--out", "s3://none/r.csv"), 1, "cannot write s3://none/r.csv")


def test_local_ray(folder, faults, tmp_path):
    fill(folder, 300)
    write_digits(folder, 1, "crash.png")
    write_digits(folder, 1, os.fsdecode(b"caf\xe9.png"))
    common = ["score", folder, "--min-confidence", 0.99, "--threads", 1]
    local = run_cli(*common, "--out", tmp_path / "local.jsonl", env=faults.environment)
    on_ray = run_cli(*common, "--out", tmp_path / "ray.jsonl", "--runner", "ray", env=faults.environment)
    assert on_ray.returncode == local.returncode == 3, on_ray.stderr
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()
    assert not faults.outside.exists(), faults.outside.read_text()
    result = run_cli("score", folder, "--out", tmp_path / "r.csv", "--runner", "ray", "--address", HEAD)
    assert_one_line_error(result, 1, "no Ray cluster answers")


def start_node(stack, log, environment, *options):
    ray = Path(sys.executable).with_name("ray")
    command = [ray, "start", "--block", "--disable-usage-stats", "--object-store-memory", 10**8, *options]
    node = stack.enter_context(started(command, env=environment, stdout=stack.enter_context(log.open("w")), stderr=-2))
    wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
    assert node.poll() is None, log.read_text()
    return node


def test_two_nodes(bucket, folder, faults, score, tmp_path):
    """A node dies with batches in hand. The driver is then asked to resume, from S3, on what is left."""
    write_digits(folder, 600)
    write_digits(folder, 1, "0100-stall.png")
    write_digits(folder, 1, "0400-stall.png")
    write_digits(folder, 1, "0550-stall.png")
    score(folder, tmp_path / "local.csv")
    (tmp_path / "home" / "ray_bootstrap_config.yaml").write_text("{}")
    environment = faults.environment | {
        "PYTHONUNBUFFERED": "1",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # The actors find the model's folder gone, as on a node that never had it.
    model = shutil.copytree(open_bundle("digits").folder, tmp_path / "model")
    arguments = [folder, "--out", "s3://scans/r.csv", "--runner", "ray", "--address", HEAD, "--resume", "--json"]
    with ExitStack() as stack:
        start_node(stack, tmp_path / "head.log", environment, "--head", "--num-cpus=1", "--include-dashboard=false")
        worker = start_node(stack, tmp_path / "worker.log", environment, "--address", HEAD, "--num-cpus=1")
        faults.gate.touch()
        with start_scoring(*arguments, "--model", model, env=environment) as run:
            wait_for(lambda: on_node(faults.stalled(), worker) or run.poll() is not None)
            assert run.poll() is None, run.stderr.read()
            kill_tree(worker.pid)
            faults.gate.unlink()
            summary, errors = run.communicate()
        assert run.returncode == 0, errors
        assert json.loads(summary)["scored"] == 603
        (tmp_path / "ray.csv").write_bytes(bucket.read("r.csv"))
        assert read_csv(tmp_path / "ray.csv") == read_csv(tmp_path / "local.csv")
    assert not faults.outside.exists(), faults.outside.read_text()


def on_node(processes, node):
    return any(parent.pid == node.pid for process in processes for parent in process.parents())
