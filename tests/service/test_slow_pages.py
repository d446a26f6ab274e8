"""A PDF takes the memory of its real size, and a slow one holds up no other."""

from concurrent.futures import ThreadPoolExecutor

from tests.images.pages import paged
from tests.images.pdfs import drawing_processes, endless_drawing
from tests.service.support import assert_refused, http_client, only_prediction, start_server, wait_until, written
from tests.support import encode


def test_pdfs_and_photos_pass_a_page_that_runs_into_its_deadline():
    pdf, photo = b"\n" + paged(["407"], "PDF"), encode(written("407", 840), "JPEG")
    with start_server(threads=1, workers=1) as server, http_client(server) as http, ThreadPoolExecutor(1) as thread:
        slow = thread.submit(http.post, "/v1/predict", content=endless_drawing())
        wait_until(lambda: any(each.memory_info().rss > 10**8 for each in drawing_processes(server.process.pid)))
        for sent in ({"content": pdf}, {"files": {"file": ("a.pdf", pdf)}}, {"content": photo}):
            assert only_prediction(http.post("/v1/predict?digits=row", **sent))["text"] == "407"
        assert not slow.done()
        assert_refused(slow.result(), 400, "page_too_complex", "takes too long")
