import gzip
import hashlib
import http.server
import threading

import pytest

from capsserve.evaluation import downloads
from capsserve.evaluation.datasets import DataError
from capsserve.evaluation.smallnorb import read_smallnorb
from tests.evaluation.support import write_smallnorb
from tests.support import MNIST_SAMPLE, fashion_mnist

IMAGES = "train-images-idx3-ubyte.gz"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A server on loopback with the MNIST sample: `files` is what it serves, and `asked` what it was asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if self.path not in server.files:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(server.files[self.path])

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = {f"/mnist/{path.name}": path.read_bytes() for path in MNIST_SAMPLE.iterdir()}, []
        monkeypatch.setenv(downloads.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "user_cache_path", lambda *_, **__: tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sample_checksums(monkeypatch):
    sums = {
        path.name: hashlib.sha256(gzip.decompress(path.read_bytes())).hexdigest() for path in MNIST_SAMPLE.iterdir()
    }
    monkeypatch.setitem(downloads.CHECKSUMS, "mnist", sums)


@pytest.mark.usefixtures("sample_checksums")
def test_files_are_fetched_once_and_again_only_if_damaged(mirror):
    folder = downloads.download("mnist")
    assert downloads.download("mnist") == folder
    assert sorted(mirror.asked) == sorted(mirror.files)
    (folder / IMAGES).write_bytes(b"damaged")
    downloads.download("mnist")
    assert mirror.asked[4:] == [f"/mnist/{IMAGES}"]
    assert {f"/mnist/{path.name}": path.read_bytes() for path in folder.iterdir()} == mirror.files


@pytest.mark.usefixtures("sample_checksums")
@pytest.mark.parametrize("spoil", [lambda _: gzip.compress(b"other"), lambda content: content[:-50], lambda _: b"<p>"])
def test_a_file_that_fails_its_checksum_is_not_kept(mirror, tmp_path, spoil):
    mirror.files[f"/mnist/{IMAGES}"] = spoil(mirror.files[f"/mnist/{IMAGES}"])
    with pytest.raises(DataError, match="does not match its checksum"):
        downloads.download("mnist")
    assert not list(tmp_path.rglob(f"*{IMAGES}*"))


def test_smallnorb_is_checked_as_it_is_zipped(mirror, tmp_path, monkeypatch):
    files = {path.name: path.read_bytes() for path in write_smallnorb(tmp_path / "home", zipped=True).iterdir()}
    assert files.keys() == downloads.CHECKSUMS["smallnorb"].keys()
    mirror.files = {f"/smallnorb/{name}": content for name, content in files.items()}
    with pytest.raises(DataError, match="does not match its checksum"):
        downloads.download("smallnorb")
    sums = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
    monkeypatch.setitem(downloads.CHECKSUMS, "smallnorb", sums)
    assert len(read_smallnorb(downloads.download("smallnorb"), "test").images) == 90


def test_a_failed_download_points_to_data(mirror):
    with pytest.raises(DataError, match=r"cannot download http://127.0.0.1.*Not Found.*--data"):
        downloads.download("fashion-mnist")


@pytest.mark.parametrize("dataset", ["mnist", "fashion-mnist"])
def test_the_published_files_match_our_checksums(mirror, large_data, dataset):
    home = large_data / "data" / "mnist" if dataset == "mnist" else fashion_mnist()
    mirror.files = {f"/{dataset}/{path.name}": path.read_bytes() for path in home.glob("*.gz")}
    assert len(list(downloads.download(dataset).iterdir())) == 4
