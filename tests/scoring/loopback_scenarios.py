"""Real Ray and a real S3 server. test_ray.py runs each of these in a network namespace of its own."""

import json
import os
import shutil
import socket
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from capsserve.bundle import open_bundle
from capsserve.errors import CapsserveError
from tests.scoring.support import form_template, kill_tree, read_csv, start_scoring, wait_for, write_digits, write_form
from tests.support import EXAM, SAMPLES, assert_one_line_error, run_cli

HEAD = "127.0.0.1:6379"  # No port is taken in a new namespace.
ON_CLUSTER = ["--runner", "ray", "--address", HEAD]

pytestmark = pytest.mark.timeout(1500)  # Ray's dozen processes crawl on a busy machine.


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
def slow_downs():
    """By the end of an object's name, how many more times S3 answers 503 for it."""
    return Counter()


@pytest.fixture
def bucket(sealed, slow_downs):
    moto = DomainDispatcherApplication(create_backend_app)

    def app(environment, start_response):
        name = next((end for end in +slow_downs if environment["PATH_INFO"].endswith(end)), None)
        if name is None:
            return moto(environment, start_response)
        slow_downs[name] -= 1
        start_response("503 Slow Down", [])
        return [b"<Error><Code>SlowDown</Code></Error>"]

    server = make_server("127.0.0.1", 9000, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield Bucket()
    server.shutdown()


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
    (tmp_path / "edited").mkdir()
    (tmp_path / "edited" / "r.csv").write_text("corrected")
    bucket.upload(tmp_path / "edited")
    assert_one_line_error(run_cli("score", "s3://scans/in", "--out", out, "--resume"), 1, "was changed")
    assert bucket.read("in/r.csv") == b"corrected"
    assert_one_line_error(run_cli("score", "s3://scans/none", "--out", tmp_path / "r.csv"), 1, "does not exist")
    assert_one_line_error(run_cli("score", folder, "--out", "s3://none/r.csv"), 1, "cannot write s3://none/r.csv")


def test_s3_outage(bucket, slow_downs, folder, tmp_path, monkeypatch, score):
    write_digits(folder, 3)
    shutil.copy(EXAM / "scans" / "three-pages.pdf", folder)
    bucket.upload(folder)
    command = ["score", "s3://scans/in", "--out", tmp_path / "r.csv", "--resume"]
    slow_downs.update({"0000.png": 5, "0001.png": 1000, ".pdf": 9})
    assert_one_line_error(run_cli(*command), 1, "2 pictures could not be read from S3", "--resume")
    assert [bool(row["error"]) for row in read_csv(tmp_path / "r.csv")] == [False, True, False, True]
    slow_downs.clear()
    assert run_cli(*command).returncode == 0
    assert [row["error"] for row in read_csv(tmp_path / "r.csv")] == [""] * 6

    monkeypatch.setattr("capsserve.scoring.job._OUTAGE_ROWS", 2)
    slow_downs[".png"] = 1000
    boto3.client("s3").delete_object(Bucket="scans", Key="in/three-pages.pdf")
    with pytest.raises(CapsserveError, match="3 objects in a row failed"):
        score("s3://scans/in", tmp_path / "other.csv")


def test_local_ray(folder, faults, tmp_path):
    fill(folder, 300)
    write_digits(folder, 1, "crash.png")
    write_digits(folder, 1, os.fsdecode(b"caf\xe9.png"))
    common = ["score", folder, "--min-confidence", 0.99, "--threads", 1]
    local = run_cli(*common, "--out", tmp_path / "local.jsonl", env=faults.environment)
    on_ray = run_cli(*common, "--out", tmp_path / "ray.jsonl", "--runner", "ray", env=faults.environment)
    assert on_ray.returncode == local.returncode == 3, on_ray.stderr
    assert (tmp_path / "ray.jsonl").read_bytes() == (tmp_path / "local.jsonl").read_bytes()
    assert "max_restarts" not in on_ray.stderr
    assert not faults.outside.exists(), faults.outside.read_text()
    result = run_cli("score", folder, "--out", tmp_path / "r.csv", "--runner", "ray", "--address", HEAD)
    assert_one_line_error(result, 1, "no Ray cluster answers")


@pytest.fixture
def cluster(bucket, faults, tmp_path, monkeypatch):
    """The process ids of two nodes with one CPU each, set up so that they call nothing outside."""
    (tmp_path / "home" / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("PYTHONPATH", faults.environment["PYTHONPATH"])
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "off")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from ray.cluster_utils import Cluster  # Ray reads those settings on import.

    nodes = Cluster()
    try:
        # Ray gives a node 30 s to start. On a busy machine, processes that we don't need would use them up.
        head = nodes.add_node(gcs_server_port=6379, include_dashboard=False, no_monitor=True, include_log_monitor=False)
        yield [node.all_processes["raylet"][0].process.pid for node in (head, nodes.add_node())]
    finally:
        nodes.shutdown()
    assert not faults.outside.exists(), faults.outside.read_text()


def test_two_nodes(cluster, bucket, folder, faults, tmp_path):
    """One cluster serves all stories, because starting it takes longer than any."""
    head, worker = cluster
    lose_a_node_and_an_actor(head, worker, bucket, folder, faults, tmp_path)
    resume_forms_on_s3(bucket, tmp_path / "forms", tmp_path)
    assert run_cli("score", SAMPLES / "tables", "--tables", "--out", tmp_path / "t.csv", *ON_CLUSTER).returncode == 0
    assert read_csv(tmp_path / "t.csv")[1]["c5"] == "73"


def lose_a_node_and_an_actor(head, worker, bucket, folder, faults, tmp_path):
    # More batches than one actor takes at once, and a file in each that stalls: both nodes hold work when hit.
    for index in range(200):
        if index % 32:
            (folder / f"{index:03}.png").touch()  # Fills a batch at no cost.
        else:
            write_form(folder / f"{index:03}-stall.png", f"{index:03}")
    common = [folder, "--digits", "row", "--threads", 1]
    assert run_cli("score", *common, "--out", tmp_path / "local.csv").returncode == 3
    model = shutil.copytree(open_bundle("digits").folder, tmp_path / "model")
    faults.gate.touch()
    with start_scoring(*common, "--out", "s3://scans/r.csv", "--model", model, *ON_CLUSTER) as run:
        wait_for(lambda: (stalled_on(head, faults) and stalled_on(worker, faults)) or run.poll() is not None)
        assert run.poll() is None, run.stderr.read()
        shutil.rmtree(model)  # The actor that Ray starts next must get the model from the driver.
        kill_tree(worker)
        stalled_on(head, faults)[0].parent().kill()
        faults.gate.unlink()
        _, errors = run.communicate()
    assert run.returncode == 3, errors
    assert bucket.read("r.csv") == (tmp_path / "local.csv").read_bytes()
    assert list((tmp_path / "cache").rglob("model.json"))


def resume_forms_on_s3(bucket, folder, tmp_path):
    """A run that the local runner began is finished on Ray."""
    template = tmp_path / "form.json"
    template.write_text(json.dumps(form_template("zip", "total")))
    arguments = ["score", "s3://scans/in", "--out", "s3://scans/forms.csv", "--template", template, "--resume"]
    for name, numbers, flags in [("b.png", ("0042", "7"), []), ("a.png", ("11", "200"), ON_CLUSTER)]:
        write_form(folder / name, *numbers)
        bucket.upload(folder)
        (folder / name).unlink()
        result = run_cli(*arguments, *flags, "--json")
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["scored"] == 1
    rows = [line.split(",")[:3] for line in bucket.read("forms.csv").decode().splitlines()]
    assert rows == [["source", "zip", "total"], ["a.png", "11", "200"], ["b.png", "0042", "7"]]
    template.write_text(json.dumps(form_template("total", "zip")))
    assert_one_line_error(run_cli(*arguments, *ON_CLUSTER), 1, "with another --template")


def stalled_on(node, faults):
    return [process for process in faults.stalled() if node in [parent.pid for parent in process.parents()]]
