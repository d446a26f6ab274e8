"""The private names of other libraries that we lean on. Run these before raising a cap in pyproject.toml."""

import inspect

import pytest
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


def test_bentoml_caches_its_tracking_switch(monkeypatch):
    monkeypatch.setenv("BENTOML_DO_NOT_TRACK", "True")
    do_not_track.cache_clear()
    assert do_not_track()


def test_uvicorn_has_what_the_guard_on_headers_overrides_and_reads():
    assert {"connection_made", "connection_lost", "data_received", "on_headers_complete"} <= set(
        vars(HttpToolsProtocol)
    )
    assert {"loop", "cycle", "transport"} <= set(HttpToolsProtocol.__init__.__code__.co_names)


def test_ray_starts_its_api_server_through_the_method_that_scoring_replaces():
    node = pytest.importorskip("ray._private.node").Node
    assert "self.start_api_server(" in inspect.getsource(node.start_head_processes)
