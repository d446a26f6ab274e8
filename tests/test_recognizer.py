import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import capsserve
from capsserve.evaluation.datasets import read_idx_set
from capsserve.evaluation.pairs import make_pairs
from tests.support import SAMPLES, encode

SEVEN, OVERLAP = SAMPLES / "seven.png", SAMPLES / "overlap.png"


def test_every_form_of_picture_gives_the_same_answer(load):
    image = Image.open(SEVEN)
    grey = np.asarray(image)
    forms = [SEVEN, str(SEVEN), SEVEN.read_bytes(), image, grey, grey / 255, np.dstack([grey] * 3), grey[:, :, None]]
    alone = [load().predict(form) for form in forms]
    assert [prediction.digits for prediction in alone] == [[7]] * len(forms)
    assert [prediction.source for prediction in alone] == [str(SEVEN)] * 2 + [None] * 6
    for one, batched in zip(alone, load().predict(iter(forms)), strict=True):
        assert batched.scores == pytest.approx(one.scores, abs=1e-4)


def test_overlapping_digits_are_both_read(load):
    prediction = load().predict(OVERLAP)
    assert sorted(prediction.digits) == [3, 4]
    assert prediction.scores[prediction.digits[0]] >= prediction.scores[prediction.digits[1]]
    assert prediction.warnings == []


def test_json_form(load):
    document = json.loads(json.dumps(load().predict(SEVEN).to_dict()))
    assert list(document) == [
        *("source", "digits", "labels", "boxes", "confidence", "scores", "warnings", "error", "text", "kind")
    ]
    assert (document["kind"], document["text"], document["labels"]) == ("digit", "7", ["7"])
    rows, columns = np.nonzero(np.asarray(Image.open(SEVEN)) < 128)
    ink = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert document["boxes"] == [pytest.approx(ink, abs=5)]


@pytest.mark.parametrize("shape", [(5, 28, 28), (5, 1, 28, 28), (5, 28, 28, 1)])
def test_arrays_with_a_leading_axis_are_batches(load, mnist, shape):
    images, labels = mnist
    assert [p.digits[0] for p in load().predict(images[:5].reshape(shape))] == labels[:5].tolist()


def test_given_count_is_always_answered(load):
    blank = np.zeros((90, 90), np.uint8)
    for count in (1, 2):
        predictions = load().predict([SEVEN, OVERLAP, blank], digits=count)
        assert [len(prediction.digits) for prediction in predictions] == [count] * 3
        assert (predictions[2].confidence, predictions[2].warnings[0].code) == (0, "no_ink")


@pytest.mark.parametrize("name", ["digits", "capsnet-mnist"])
def test_blank_picture_has_no_digit(load, name):
    prediction = load(name).predict(np.full((90, 90), 255, np.uint8))
    assert (prediction.digits, prediction.boxes, prediction.error) == ([], [], None)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("capsnet-mnist", {"digits": 2}, "does not read digits=2"),
        ("digits", {"digits": 3}, "choose from auto"),
        ("digits", {"digits": True}, "choose from auto"),
        ("digits", {"min_confidence": 80}, "from 0 to 1"),
    ],
)
def test_impossible_options_are_refused(load, name, options, message):
    with pytest.raises(capsserve.CapsserveError, match=message):
        load(name).predict(SEVEN, **options)


def test_bad_pictures_do_not_disturb_their_neighbours(load, tmp_path):
    whole = SEVEN.read_bytes()
    for name, content in {"notes.png": b"hello", "empty.png": b"", "cut.png": whole[: len(whole) // 2]}.items():
        (tmp_path / name).write_bytes(content)
    paths = [tmp_path / name for name in ("notes.png", "empty.png", "cut.png", "gone.png", ".")]
    *bad, number, good = load().predict([*paths, 42, SEVEN])
    codes = ["not_an_image", "empty_file", "damaged_image", "file_not_found", "unreadable_file"]
    assert [prediction.error.code for prediction in bad] == codes
    for path, prediction in zip(paths, bad, strict=True):
        assert str(path) in prediction.error.message
        assert (prediction.digits, prediction.confidence, prediction.scores) == ([], None, None)
    assert number.error.code == "not_an_image"
    assert good.digits == [7]


def test_min_confidence_adds_a_warning(load):
    sure = load().predict(SEVEN, min_confidence=0.5)
    assert sure.warnings == []
    assert [warning.code for warning in load().predict(SEVEN, min_confidence=1).warnings] == ["low_confidence"]


def test_extras_come_on_request(load):
    assert load().predict(OVERLAP).poses is None
    prediction = load().predict(OVERLAP, poses=True, reconstructions=True, crop=True)
    assert np.linalg.norm(prediction.poses, axis=1) == pytest.approx(prediction.scores, abs=1e-4)
    assert prediction.reconstructions.shape == (2, 1, 36, 36)
    redrawn = prediction.reconstructions.max(axis=0)
    assert np.corrcoef(redrawn.ravel(), prediction.crop.ravel())[0, 1] > 0.6


def test_mnist_input_is_padded_and_never_rescaled(load, mnist):
    batch = mnist[0][:8, None] / np.float32(255)
    padded = load().infer(np.pad(batch, ((0, 0), (0, 0), (4, 4), (4, 4))))["scores"]
    np.testing.assert_array_equal(load().infer(batch)["scores"], padded)
    for raw in (True, False):
        predictions = load().predict([encode(image) for image in mnist[0][:8]], raw=raw)
        np.testing.assert_allclose([prediction.scores for prediction in predictions], padded, atol=1e-5)
    assert load().predict(SEVEN, raw=True).error.code == "too_large_for_raw"


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.zeros((28, 28)), r"shape \[28, 28\]: expected \[N, 1, 36, 36\]"),
        (np.zeros((1, 3, 28, 28)), "expected"),
        (np.zeros((1, 1, 40, 40)), "larger than"),
        (np.full((1, 1, 28, 28), np.nan), "NaN"),
        (np.full((1, 1, 28, 28), 255), "0..1"),
        ([["a"]], "values"),
    ],
)
def test_bad_tensor_is_refused(load, batch, message):
    with pytest.raises(capsserve.CapsserveError, match=message):
        load().infer(batch)


def test_nothing_in_gives_nothing_out(load):
    assert load().predict([]) == []
    assert load().infer(np.zeros((0, 1, 28, 28)))["poses"].shape == (0, 10, 16)


def test_threads_share_a_recognizer(load, mnist):
    batches = np.split(mnist[0][:96], 16)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(load().predict, batches)) == [load().predict(batch) for batch in batches]


@pytest.mark.slow
def test_auto_tells_one_digit_from_two(load, large_data):
    images, labels = read_idx_set(large_data / "data" / "mnist", "test")
    for pictures, count in ((images, 1), (make_pairs(images, labels, 10_000).images, 2)):
        assert np.mean([len(prediction.digits) == count for prediction in load().predict(pictures)]) >= 0.99
