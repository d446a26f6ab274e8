"""Start-up, shutdown and dying processes, under our supervisor and BentoML's."""

import queue
import shutil
import signal
import socket
import subprocess
import sys

import grpc
import psutil
import pytest
import tritonclient.grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from capsserve.bundle import PRETRAINED
from tests.harness import clients
from tests.harness.servers import free_ports, run_server
from tests.service.support import (
    SEVEN,
    assert_refused,
    http_client,
    log_entries,
    only_prediction,
    raw_connection,
    start_server,
    triton_infer,
    wait_until,
)
from tests.support import assert_one_line_error, run_cli

BENTOML_SERVE = [sys.executable, "-m", "bentoml", "serve", "capsserve.service.bento:CapsServe"]
INFER = "/inference.GRPCInferenceService/ModelInfer"


def serve(*flags):
    return run_cli("serve", "--port", 0, "--grpc-port", 0, *flags, timeout=300)


def start_under_bentoml(**settings):
    ports = free_ports()
    settings = {"port": ports[0], "grpc_port": ports[1], "shutdown_delay": 0} | settings
    variables = {f"CAPSSERVE_{name.upper()}": value for name, value in settings.items()}
    return run_server(BENTOML_SERVE, ports, variables, lambda server: server.answers("/readyz"))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("flag", ["--port", "--grpc-port"])
def test_a_port_in_use(flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_one_line_error(serve(flag, port), 1, f"port {port}", "in use", flag)


def test_a_second_server_does_not_share_the_grpc_port(server):
    assert_one_line_error(serve("--grpc-port", server.grpc_port), 1, "in use")


def test_an_unknown_model_stops_start_up():
    result = serve("--model", "digits", "--model", "nope", "--workers", 2)
    assert_one_line_error(result, 1, "'nope'", "capsnet-mnist")
    assert result.stderr.count("\n") == 1


@pytest.mark.slow
def test_a_damaged_bundle_or_a_name_used_twice_stops_start_up(tmp_path):
    copy = shutil.copytree(PRETRAINED / "digits", tmp_path / "copy")
    assert_one_line_error(serve("--model", "digits", "--model", copy), 2, "both named 'digits'")
    (copy / "weights.safetensors").write_bytes(b"cut")
    assert_one_line_error(serve("--model", copy), 1, str(copy), "damaged")


@pytest.mark.slow
def test_a_bad_model_stops_bentoml_serve(monkeypatch, tmp_path):
    for name, value in {"CAPSSERVE_MODEL": "nope", "CAPSSERVE_GRPC_PORT": 0, "BENTOML_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    result = subprocess.run(BENTOML_SERVE, capture_output=True, text=True, timeout=300, check=False)
    assert_one_line_error(result, 1, "'nope'")


@pytest.mark.parametrize("start", [start_server, pytest.param(start_under_bentoml, marks=pytest.mark.slow)])
def test_sigterm_turns_readiness_off_and_finishes_what_was_accepted(start):
    upload, messages = clients.http_post("/v1/predict", SEVEN), queue.SimpleQueue()
    with (
        start(read_timeout=600, shutdown_timeout=600) as server,
        http_client(server) as http,
        grpc.insecure_channel(server.grpc_address) as channel,
        raw_connection(server, upload[:-1]) as connection,
    ):
        call = channel.stream_unary(INFER).future(iter(messages.get, None))
        infer = channel.unary_unary(INFER)
        assert infer(clients.v2_grpc("digits", SEVEN))  # It follows `call` on one connection, so that was accepted.
        wait_until(lambda: server.metric("upload_bytes") == len(SEVEN) - 1)

        server.process.terminate()
        wait_until(lambda: http.post("/v1/predict", content=SEVEN).status_code != 200)
        assert_refused(http.post("/v1/predict", content=SEVEN), 503, "shutting_down")
        assert [http.get(path).status_code for path in ("/readyz", "/v2/health/ready", "/livez")] == [503, 503, 200]
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.NOT_SERVING
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            infer(b"")

        connection.sendall(upload[-1:])
        messages.put(clients.v2_grpc("digits", SEVEN))
        messages.put(None)
        assert b'"digits":[7]' in connection.makefile("rb").read()
        assert clients.scores_in(clients.Reply("OK", call.result())).argmax() == 7
        assert server.process.wait(120) == 0


@pytest.mark.slow
def test_requests_are_accepted_during_the_delay_and_ctrl_c_ends_it():
    with start_server(shutdown_delay=600) as server, http_client(server) as http:
        server.process.terminate()
        wait_until(lambda: http.get("/readyz").status_code == 503)
        assert only_prediction(http.post("/v1/predict", content=SEVEN))["digits"] == [7]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(120) == 0
        assert [path.name for path in server.log.parent.glob("capsserve-*")] == []


@pytest.mark.slow
def test_two_workers_add_up_are_replaced_and_end_with_their_parent():
    def ask_on_new_connections():
        with http_client(server) as http:
            assert only_prediction(http.post("/v1/predict", content=SEVEN))["digits"] == [7]
        options = [("grpc.use_local_subchannel_pool", 1)]
        with tritonclient.grpc.InferenceServerClient(server.grpc_address, channel_args=options) as client:
            assert triton_infer(client, [SEVEN]).as_numpy("digits").tolist() == [[7, -1]]

    def requests():
        return [entry for entry in log_entries(server) if entry["message"] == "request"]

    with start_server("--workers", 2) as server:
        for _ in range(20):
            ask_on_new_connections()
        wait_until(lambda: len(requests()) == 40)
        assert len({entry["pid"] for entry in requests()}) == 2
        assert server.metric("model_info") == 2

        server.processes()[1].kill()
        wait_until(lambda: "replacing a worker" in server.log.read_text())
        wait_until(lambda: server.metric("model_info") == 2)
        ask_on_new_connections()
        assert server.metric("requests_total") == server.metric("predicted_classes_total", label="7") == 42

        workers = server.processes()[1:]
        assert len(workers) == 2
        server.process.kill()
        server.process.wait()
        wait_until(lambda: all(map(has_ended, workers)))
        assert list(server.log.parent.iterdir()) == [server.log], "a temporary folder was left behind"


@pytest.mark.slow
def test_workers_end_with_bentomls_supervisor():
    with start_under_bentoml() as server:
        workers = server.processes()[1:]
        server.process.kill()
        server.process.wait()
        wait_until(lambda: all(map(has_ended, workers)))
        assert not server.answers("/livez")
