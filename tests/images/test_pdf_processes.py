"""PDFs are drawn in child processes, which stop at a deadline, hold nobody up, and end with their parent."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import capsserve.images
from capsserve.images.notices import PictureError
from capsserve.images.pages import Page, count_pages, open_page, page_pixels
from capsserve.images.settings import Limits
from tests.harness.servers import wait_until
from tests.images.pdfs import Pdf, command_of, drawing_processes, endless_drawing, nested_drawing

INCH = Pdf().page((72, 72), "").content()
SCRIPT = """
import os, sys
from pathlib import Path
from capsserve.images.pages import Page, open_page
from capsserve.images.settings import Limits

def width(name):
    return open_page(Page(Path(name), 1), Limits()).width
"""


def start_script(folder, code):
    (folder / "inch.pdf").write_bytes(INCH)
    (folder / "two.pdf").write_bytes(Pdf().page((144, 144), "").content())
    (folder / "endless.pdf").write_bytes(endless_drawing())
    (folder / "script.py").write_text(SCRIPT + code)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-X", "dev", "script.py"], cwd=folder, text=True, **pipes)


def test_an_endless_drawing_is_stopped_and_holds_nobody_up():
    page = Page(endless_drawing(), 1)
    assert page_pixels(page, Limits()) == 6000**2
    before = drawing_processes()
    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(open_page, page, Limits())
        wait_until(lambda: any(each.memory_info().rss > 6000**2 * 3 for each in drawing_processes()))
        assert [open_page(Page(INCH, 1), Limits()).size for _ in range(5)] == [(200, 200)] * 5
        assert not slow.done()
        with pytest.raises(PictureError, match="takes too long to draw") as raised:
            slow.result()
    assert raised.value.code == "page_too_complex"
    assert sum(not each.is_running() for each in before) == 1


def test_measuring_is_safe_from_a_page_that_cannot_even_be_parsed():
    with pytest.raises(PictureError) as raised:
        page_pixels(Page(nested_drawing(), 1), Limits())
    assert raised.value.code == "page_too_complex"
    assert count_pages(nested_drawing(), Limits()) == 1


def test_children_are_used_again_and_replaced_when_killed():
    count_pages(INCH, Limits())
    before = drawing_processes()
    with pytest.raises(PictureError, match="damaged"):
        count_pages(INCH[:50], Limits())
    assert (open_page(Page(INCH, 1), Limits()).size, drawing_processes()) == ((200, 200), before)
    for child in before:
        child.kill()
    assert open_page(Page(INCH, 1), Limits()).size == (200, 200)


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_script_without_a_guard_may_fork(tmp_path):
    code = """
print(width("inch.pdf"), flush=True)
fork = os.fork()
widths = {width("inch.pdf" if fork else "two.pdf") for _ in range(50)}
if fork:
    os.waitpid(fork, 0)
print(*widths)
"""
    with start_script(tmp_path, code) as script:
        assert script.communicate() == ("200\n400\n200\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_busy_child_ends_with_its_killed_parent_though_a_fork_lives_on(tmp_path):
    code = """
width("inch.pdf")
if not os.fork():
    os._exit(len(sys.stdin.read()))
print(flush=True)
width("endless.pdf")
"""
    with start_script(tmp_path, code) as script:
        script.stdout.readline()
        [child] = drawing_processes(script.pid)
        wait_until(lambda: child.memory_info().rss > 6000**2 * 3)
        script.kill()
        worked = []

        def has_ended():
            with suppress(psutil.NoSuchProcess):
                worked.append(child.cpu_times().user)
            return not command_of(child)

        wait_until(has_ended)
        assert max(worked, default=0) < 2  # Its deadline would have ended it too, later.


def test_an_edge_bundles_copy_starts_its_own_children(tmp_path):
    shutil.copytree(Path(capsserve.images.__file__).parent, tmp_path / "copied")
    code = """
import copied.pages, copied.settings
page = copied.pages.Page(Path("two.pdf"), 1)
print(copied.pages.open_page(page, copied.settings.Limits()).width, flush=True)
input()
"""
    with start_script(tmp_path, code) as script:
        assert script.stdout.readline() == "400\n"
        [child] = drawing_processes(script.pid)
        assert "from copied.pdf_child" in " ".join(command_of(child))
        assert script.communicate("\n") == ("", "")
    assert not child.is_running()
