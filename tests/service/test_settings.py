import re

import pytest

from capsserve.errors import UsageError
from capsserve.service.settings import Settings, load_settings
from tests.support import ROOT


@pytest.fixture
def settings_with(monkeypatch):
    def load(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"CAPSSERVE_{name.upper()}", str(value))
        return load_settings()

    return load


def test_defaults_are_safe():
    settings = load_settings()
    assert (settings.host, settings.port, settings.grpc_port) == ("127.0.0.1", 3000, 8001)
    assert (settings.model, settings.cors_origins) == (("digits",), ())


@pytest.mark.parametrize("text", ["digits, my model", '["digits", "my model"]'])
def test_lists(settings_with, text):
    assert settings_with(model=text).model == ("digits", "my model")


def test_the_links_that_kubernetes_sets_are_not_ports(settings_with):
    assert settings_with(port="tcp://10.0.0.7:3000").port == 3000


@pytest.mark.parametrize(("cores", "workers", "each"), [(8, 2, 4), (8, 3, 2), (2, 4, 1)])
def test_workers_divide_the_usable_cores(settings_with, monkeypatch, cores, workers, each):
    monkeypatch.setattr("capsserve.service.settings.usable_cores", lambda: cores)
    assert settings_with(workers=workers).worker_threads == each


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"workers": 0}, "CAPSSERVE_WORKERS"),
        ({"max_queue": "many"}, "CAPSSERVE_MAX_QUEUE"),
        ({"model": "[oops"}, "CAPSSERVE_MODEL"),
        ({"host": "my host"}, "not an IP address"),
        ({"api_key": " "}, "unset the variable"),
        ({"port": 8001}, "cannot share"),
        ({"tls_cert": __file__}, "needs both"),
        ({"tls_cert": __file__, "tls_key": __file__}, "PEM"),
    ],
)
def test_bad_settings_are_explained(settings_with, values, words):
    with pytest.raises(UsageError, match=words):
        settings_with(**values)


def test_the_manual_lists_every_setting_and_no_other():
    listed = set(re.findall(r"CAPSSERVE_(\w+)", (ROOT / "docs" / "operations.md").read_text()))
    assert listed == {name.upper() for name in Settings.model_fields}
