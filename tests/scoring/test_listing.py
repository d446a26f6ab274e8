import codecs
import io
import os
import sys
from pathlib import Path

import pytest

from capsserve.errors import CapsserveError, UsageError
from capsserve.scoring.listing import Listing
from tests.scoring.support import read_csv, write_digits
from tests.support import SAMPLES, run_cli

PNG = (SAMPLES / "seven.png").read_bytes()


def sources(folder):
    return sorted(entry.source for entry in Listing(str(folder)).entries(()))


def test_images_are_found_by_extension_or_content_and_the_rest_is_counted(folder):
    images = ["A.PNG", "a/b/c/deep.Jpeg", "café au lait.png", "no extension", "scan.dat", ".hidden.png"]
    (folder / "a/b/c").mkdir(parents=True)
    for name in images:
        (folder / name).write_bytes(PNG)
    (folder / "text.png").write_text("an image by its name only")
    (folder / "._A.PNG").write_bytes(b"\x00\x05\x16\x07" + bytes(80))
    for name in [".DS_Store", "notes.txt", "a/Thumbs.db", "a/more.TXT"]:
        (folder / name).write_text("clutter")
    listing = Listing(str(folder))
    assert sorted(entry.source for entry in listing.entries(())) == sorted([*images, "text.png"])
    assert listing.skipped == {"._*": 1, "no extension": 1, ".txt": 2, ".db": 1}


def test_links_are_followed_but_no_folder_is_entered_twice(folder, tmp_path):
    write_digits(folder, 1, "real/a.png")
    write_digits(tmp_path, 1, "elsewhere/b.png")
    write_digits(tmp_path, 1, "neighbour/c.png")
    links = {"alias": "real", "real/back": "..", "up": "..", "self": "self", "out": "../elsewhere", "root": "/"}
    for name, target in (links | {"out/again": folder, "link.png": "real/a.png", "dangling.png": "none"}).items():
        (folder / name).symlink_to(target)
    assert sources(folder) == ["dangling.png", "link.png", "out/b.png", "real/a.png"]


def test_a_pipe_is_never_opened(folder):
    os.mkfifo(folder / "pipe")
    os.mkfifo(folder / "pipe.png")
    (entry,) = Listing(str(folder)).entries(())
    assert entry.source == "pipe.png"
    assert "pipe" in entry.problem


def test_what_cannot_be_opened_is_a_row(folder, tmp_path, monkeypatch):
    write_digits(folder, 1, "locked/a.png")
    write_digits(folder, 1, "secret")
    scandir, open_path = os.scandir, Path.open

    # Permissions do not stop root, which CI may be.
    def denying(function):
        def deny(path, *arguments, **options):
            if str(path).endswith(("locked", "secret")):
                raise PermissionError(13, "Permission denied")
            return function(path, *arguments, **options)

        return deny

    monkeypatch.setattr(os, "scandir", denying(scandir))
    monkeypatch.setattr(Path, "open", denying(open_path))
    problems = {entry.source: entry.problem for entry in Listing(str(folder)).entries(())}
    assert problems == {"locked/": "is a folder that cannot be listed: Permission denied", "secret": None}


def test_an_empty_or_missing_folder_is_an_error_that_leaves_nothing_behind(score, folder, tmp_path):
    with pytest.raises(CapsserveError, match="has no images: it is empty"):
        score(folder, tmp_path / "r.csv")
    (folder / "notes.txt").write_text("text")
    with pytest.raises(CapsserveError, match="has no images: only 1 other"):
        score(folder, tmp_path / "r.csv")
    with pytest.raises(CapsserveError, match="does not exist"):
        score(folder / "missing", tmp_path / "r.csv")
    with pytest.raises(CapsserveError, match="has no images"):
        score(folder / "notes.txt", tmp_path / "r.csv")
    assert list(tmp_path.iterdir()) == [folder]


LIST = "a.png\nsub/café 2.png\n"


@pytest.mark.parametrize(
    "content",
    [
        LIST.encode(),
        LIST.rstrip().encode(),
        LIST.replace("\n", "\r\n").encode(),
        LIST.replace("\n", "\r").encode(),
        LIST.replace("\n", "\0").encode(),
        LIST.replace("\n", " \t\n\n  \n").encode(),
        codecs.BOM_UTF8 + LIST.encode(),
        LIST.encode("utf-16"),
        '"a.png"\n"sub/café 2.png"\n'.encode(),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(content, folder, monkeypatch):
    for name in LIST.splitlines():
        write_digits(folder, 1, name)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert [Path(entry.path) for entry in Listing("-").entries(())] == [folder / name for name in LIST.splitlines()]


def test_an_image_on_standard_input_is_not_taken_for_a_list(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PNG)))
    with pytest.raises(UsageError, match="capsserve predict"):
        sources("-")


def test_a_list_gives_one_row_per_file_under_the_name_given(folder):
    write_digits(folder, 2)
    (folder / "notes.txt").write_text("text")
    listed = f"./0001.png\n0000.png\n{folder}/0001.png\nmissing\nnotes.txt\n.\n"
    result = run_cli("score", "-", "--out", "r.csv", input=listed, cwd=folder)
    assert result.returncode == 3, result.stderr
    rows = read_csv(folder / "r.csv")
    assert [(row["source"], row["digits"]) for row in rows] == [("0000.png", "7"), ("./0001.png", "2"), ("missing", "")]
    assert rows[2]["error"].startswith("file_not_found")
    assert "2 skipped" in result.stdout
