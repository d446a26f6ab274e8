"""What a user does with a started container."""

import base64
import ipaddress
import json
import subprocess

from tests.harness.servers import wait_until
from tests.support import SAMPLES, require_program

SEVEN = SAMPLES / "seven.png"
_DNS_PORT = 53


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def curl(container, path, *flags):
    return container.reach(require_program("curl"), "-sS", "--fail-with-body", *flags, f"http://127.0.0.1:3000{path}")


def wait_for(container, condition):
    def settled():
        assert container.process.poll() is None, container.output
        return container.info.stat().st_size and condition()

    wait_until(settled, interval=0.5)


def assert_reads_on_both_ports(container):
    wait_for(container, lambda: curl(container, "/readyz").returncode == 0)
    answer = curl(container, "/v1/predict", "--data-binary", f"@{SEVEN}")
    assert json.loads(answer.stdout)["predictions"][0]["digits"] == [7]

    contents = {"bytes_contents": [base64.b64encode(SEVEN.read_bytes()).decode()]}
    request = {
        "model_name": "digits",
        "inputs": [{"name": "encoded", "datatype": "BYTES", "shape": [1], "contents": contents}],
        "outputs": [{"name": "digits"}],
    }
    method = "inference.GRPCInferenceService/ModelInfer"
    grpcurl = [require_program("grpcurl"), "-plaintext", "-d", "@", "127.0.0.1:8001", method]
    answer = container.reach(*grpcurl, input=json.dumps(request))
    assert answer.returncode == 0, answer.stderr
    assert json.loads(answer.stdout)["outputs"][0]["contents"]["intContents"] == [7, -1]


def assert_stayed_inside(container):
    """A name look-up counts as leaving, also where the resolver is on loopback."""
    for host, port in container.addresses_called():
        assert ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback, f"tried to reach {host}:{port}"
        assert port != _DNS_PORT, "tried to look up a name"
