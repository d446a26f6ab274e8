import re
import stat

import pytest

from tests.packaging.containers import read_stages
from tests.packaging.support import assert_reads_on_both_ports, assert_stayed_inside, curl, run, wait_for
from tests.support import ROOT, require_program

STAGES = read_stages(ROOT / "Dockerfile")


def steps_of(stage):
    parent, steps = STAGES[stage]
    return (steps_of(parent) if parent in STAGES else []) + steps


def test_the_default_target_is_cpu_and_base_images_name_an_exact_release():
    assert list(STAGES)[-1] == "cpu"
    for parent, _ in STAGES.values():
        assert parent in STAGES or re.search(r":\d+\.\d+\.\d+", parent)


@pytest.mark.parametrize("target", ["cpu", "tensorrt", "ray"])
def test_every_target_ends_as_a_numbered_user_that_is_not_root(target):
    """Kubernetes can check `runAsNonRoot` only on a number."""
    assert dict(steps_of(target))["USER"] == "10001:10001"


def test_dockerignore_lets_through_all_that_is_copied():
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    copies = [text.split() for _, steps in STAGES.values() for instruction, text in steps if instruction == "COPY"]
    assert {source for words in copies if not words[0].startswith("--from") for source in words[:-1]} == allowed


@pytest.mark.slow
def test_the_cpu_image_serves_without_root_from_a_read_only_file_system_and_stops_on_sigterm(builder, data):
    image = builder.build("cpu")
    assert image.ports == [3000, 8001]
    with image.start(data) as container:
        wait_for(container, lambda: container.execute(*image.healthcheck).returncode == 0)
        assert_reads_on_both_ports(container)
        assert curl(container, "/pad.js").returncode == 0
        assert re.search(r"Uid:\s+10001\b", container.execute("cat", "/proc/1/status").stdout)
        assert "Read-only" in container.execute("touch", "/opt/venv/file").stderr
        assert container.stop() == 0
    assert '"message":"stopped"' in container.output
    assert_stayed_inside(container)


@pytest.mark.slow
def test_the_health_check_follows_the_port_and_tls(builder, data):
    image = builder.build("cpu")
    certificate = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=digits.test"]
    run(require_program("openssl"), *certificate, "-out", "cert.pem", "-keyout", "key.pem", cwd=data)
    settings = {"PORT": "8443", "TLS_CERT": "cert.pem", "TLS_KEY": "key.pem", "API_KEY": "key", "SHUTDOWN_DELAY": "0"}
    with image.start(data, **{f"CAPSSERVE_{name}": value for name, value in settings.items()}) as container:
        wait_for(container, lambda: '"message":"ready"' in container.output)
        check = container.execute(*image.healthcheck)
        assert check.returncode == 0, check.stderr


@pytest.mark.slow
def test_the_health_check_fails_without_a_server(builder, data):
    image = builder.build("cpu")
    container = image.run(data, *image.healthcheck)
    assert container.process.returncode == 1
    # This also shows that the trace, on which other tests rely, sees a connection that fails.
    assert container.addresses_called() == {("127.0.0.1", 3000)}


@pytest.mark.slow
def test_the_cpu_image_holds_only_pinned_packages_that_any_user_can_read(builder):
    image = builder.build("cpu")
    installed = set(image.change("pip freeze --exclude capsserve").split())
    assert installed <= set((ROOT / "constraints.txt").read_text().split())
    assert not [package for package in installed if re.match(r"(torch|onnx|ray|pytest)==", package)]
    modes = {path: path.lstat().st_mode for path in image.path("/opt").rglob("*")}
    assert not [path for path, mode in modes.items() if not mode & stat.S_IROTH]


@pytest.mark.slow
def test_the_settings_of_the_tensorrt_image_never_serve_from_the_cpu(builder, data):
    variables = dict(pair.split("=") for pair in dict(STAGES["tensorrt"][1])["ENV"].split())
    with builder.build("cpu").start(data, **variables) as container:
        assert container.process.wait() == 1
    assert container.output.startswith("error: cannot run digits on a GPU")
