import gzip
import shutil

import numpy as np
import pytest
from PIL import Image

from capsserve.bundle import open_bundle
from capsserve.evaluation.datasets import CLOTHES, DIGITS, DataError
from capsserve.evaluation.sources import open_source
from tests.evaluation.support import idx, write_affnist
from tests.support import DATA, MNIST_SAMPLE, SAMPLES, fashion_mnist

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 7), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2])


def read(path, split="test", dataset="mnist"):
    manifest = open_bundle("digits").manifest
    source = open_source(path, dataset, manifest.input_size, manifest.preparation)
    return source.read(split) or source.read_all()


def read_arrays(tmp_path, split="test", **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return read(tmp_path / "data.npz", split)


@pytest.mark.parametrize(
    ("subfolder", "zipped", "mark"),
    [(".", True, "-"), (".", False, "-"), (".", False, "."), ("MNIST/raw", False, "-"), ("mnist", True, "-")],
)
def test_idx_files_are_found_in_their_usual_layouts(tmp_path, mnist, subfolder, zipped, mark):
    (tmp_path / subfolder).mkdir(parents=True, exist_ok=True)
    for path in MNIST_SAMPLE.iterdir():
        name, content = (path.name, path.read_bytes()) if zipped else (path.stem, gzip.decompress(path.read_bytes()))
        (tmp_path / subfolder / name.replace("-idx", f"{mark}idx")).write_bytes(content)
    test = read(tmp_path)
    assert (test.title, test.names, len(read(tmp_path, "train").images)) == ("MNIST", DIGITS, 1000)
    assert np.array_equal(test.images[:, 0], mnist[0])
    assert np.array_equal(test.labels, mnist[1])


def test_fashion_mnist_is_told_from_mnist_by_its_content(tmp_path):
    shutil.copytree(MNIST_SAMPLE, tmp_path / "MNIST" / "raw")
    (tmp_path / "FashionMNIST").mkdir()
    (tmp_path / "FashionMNIST" / "raw").symlink_to(fashion_mnist())
    assert read(tmp_path).names == read(MNIST_SAMPLE, dataset="fashion-mnist").names == DIGITS
    assert read(tmp_path, dataset="fashion-mnist").names == read(fashion_mnist()).names == CLOTHES


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (idx(IMAGES)[:-1], idx(LABELS), "length does not match"),
        (gzip.compress(idx(IMAGES))[:-9], idx(LABELS), "damaged"),
        (b"<html>", idx(LABELS), "not an IDX file"),
        (idx(IMAGES), idx(LABELS[:5]), "6 test images and 5 labels"),
        (idx(IMAGES[:0]), idx(LABELS[:0]), "0 test images"),
        (idx(IMAGES), None, "has no t10k-labels"),
    ],
    ids=["short", "short zip", "html", "unequal", "empty", "no labels"],
)
def test_damaged_idx_files_are_named(tmp_path, images, labels, message):
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(images)
    if labels:
        (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(labels)
    with pytest.raises(DataError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((5, 7), (1, 5, 7)), ((8, 8, 3), (3, 8, 8)), ((3, 8, 8), (3, 8, 8)), ((9, 14, 2), (2, 9, 14)), ((12, 4, 4),) * 2],
)
def test_arrays_become_channels_first(tmp_path, shape, expected):
    assert read_arrays(tmp_path, images=np.zeros((6, *shape)), labels=LABELS).images.shape == (6, *expected)


@pytest.mark.parametrize("images", [IMAGES, IMAGES.astype(np.int64), IMAGES.astype(float), IMAGES / 255])
def test_pixels_may_run_to_1_or_to_255(tmp_path, images):
    found = read_arrays(tmp_path, images=images, labels=LABELS).images[:, 0]
    np.testing.assert_allclose(found / 255 if found.dtype == np.uint8 else found, IMAGES / 255, atol=1e-6)


def test_labels_may_be_any_numbers_or_text(tmp_path):
    numbers = read_arrays(tmp_path, x=IMAGES, y=[[10], [2], [2], [10], [7], [7]])
    assert (numbers.names, numbers.labels.tolist()) == (("2", "7", "10"), [2, 0, 0, 2, 1, 1])
    assert read_arrays(tmp_path, images=IMAGES, labels=list("babcab")).names == ("a", "b", "c")
    assert read_arrays(tmp_path, images=IMAGES, labels=LABELS, names=list("zyx")).names == ("z", "y", "x")


def test_arrays_are_split_by_key_or_by_file(tmp_path):
    keras = {"x_train": IMAGES[:4], "y_train": LABELS[:4], "x_test": IMAGES[4:], "y_test": LABELS[4:]}
    assert [len(read_arrays(tmp_path, split, **keras).images) for split in ("train", "test")] == [4, 2]
    np.savez(tmp_path / "train.npz", images=IMAGES[:5], labels=LABELS[:5])
    np.savez(tmp_path / "test.npz", images=IMAGES[5:], labels=LABELS[5:])
    assert [len(read(tmp_path, split).images) for split in ("train", "test")] == [5, 1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": IMAGES.reshape(6, -1)}, "images of shape"),
        ({"images": IMAGES / 128 - 1}, "pixel values from -"),
        ({"images": IMAGES * np.nan}, "pixel values from nan"),
        ({"images": IMAGES.astype(object)}, "Python objects"),
        ({"labels": LABELS[:4]}, "one for each of 6"),
        ({"labels": LABELS / 2}, "neither whole numbers nor text"),
        ({"names": ["a", "b"]}, "entry in `names`"),
        ({"labels": None}, "holds images: save the arrays as"),
    ],
)
def test_bad_arrays_are_explained(tmp_path, arrays, message):
    given = {
        name: array for name, array in ({"images": IMAGES, "labels": LABELS} | arrays).items() if array is not None
    }
    with pytest.raises(DataError, match=message):
        read_arrays(tmp_path, **given)


def test_class_folders_are_prepared_exactly_as_in_serving(tmp_path, load):
    for name in ("10", "9/by Ann", "9/.thumbnails", ".git"):
        (tmp_path / name).mkdir(parents=True)
        Image.open(SAMPLES / "seven.png").resize((200, 240)).save(tmp_path / name / "a.jpg")
    shutil.copy(DATA / "seven.heic", tmp_path / "10")
    (tmp_path / "10" / "notes.txt").write_text("not meant as a picture")
    (tmp_path / "10" / "broken.png").write_text("meant as one")
    (tmp_path / "10" / "circle").symlink_to(tmp_path)
    data = read(tmp_path)
    assert data.sources == ("10/a.jpg", "10/seven.heic", "9/by Ann/a.jpg")
    assert (data.names, data.labels.tolist()) == (("9", "10"), [1, 1, 0])
    assert ["broken.png" in cause for cause in data.skipped] == [True]
    served = load("digits").predict([tmp_path / source for source in data.sources], crop=True)
    assert np.array_equal(data.images, [prediction.crop for prediction in served])


@pytest.mark.parametrize("held_out", ["test", "val"])
def test_class_folders_may_be_split(tmp_path, held_out):
    for name in ("train/a", f"{held_out}/b"):
        (tmp_path / name).mkdir(parents=True)
        shutil.copy(SAMPLES / "seven.png", tmp_path / name)
    assert (read(tmp_path, "train").names, read(tmp_path).names) == (("a",), ("b",))


def test_what_is_no_data_set_is_refused(tmp_path):
    picture = shutil.copy(SAMPLES / "seven.png", tmp_path)
    for path, message in {tmp_path: "subfolder named for its class", tmp_path / "x": "does not exist"}.items():
        with pytest.raises(DataError, match=message):
            read(path)
    with pytest.raises(DataError, match="not an npz file"):
        read(tmp_path / picture)
    with pytest.raises(DataError, match="not an affNIST file"):
        read((tmp_path / picture).rename(tmp_path / "test.mat"))


def test_affnist_is_read_from_one_file_or_from_its_batches(tmp_path, mnist):
    images, labels = np.pad(mnist[0][:5], ((0, 0), (2, 10), (9, 3))), mnist[1][:5]
    write_affnist(tmp_path / "1.mat", images[:4], labels[:4])
    write_affnist(tmp_path / "2.mat", images[4:], labels[4:])
    data = read(tmp_path)
    assert (data.title, data.labels.tolist()) == ("affNIST", labels.tolist())
    assert np.array_equal(data.images[:, 0], images)
    assert len(read(tmp_path / "1.mat").images) == 4
