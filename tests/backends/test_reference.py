import numpy as np
import pytest

from capsserve.backends.self_check import first_mismatch, read_reference
from capsserve.bundle import open_bundle


def check(spoil, precision="fp32"):
    """Against a back end that looks the right outputs up and then spoils them."""
    images, expected = read_reference(open_bundle("digits"))

    def infer(batch):
        rows = [next(row for row, image in enumerate(images) if np.array_equal(image, each)) for each in batch]
        outputs = {name: values[rows] for name, values in expected.items()}
        spoil(outputs["poses"], np.array(rows))
        return outputs

    return first_mismatch(infer, images, expected, precision, [1, 16, 100])


def test_one_image_may_jump_as_a_flipped_gate_makes_it():
    def flip(poses, rows):
        poses[rows == 15] += 0.05

    assert check(flip) is None


def test_a_drift_is_caught_by_its_precisions_bound():
    def drift(poses, rows):
        poses += 0.001

    assert check(drift).startswith("at batch 1, 16 of 16 images")
    assert check(drift, "fp16") is None


@pytest.mark.parametrize("value", [np.nan, np.inf, 1.0])
def test_one_wrong_row_of_a_large_batch_is_caught(value):
    def spoil_row_90(poses, rows):
        poses[90:91] = value

    assert check(spoil_row_90, "int8").startswith("at batch 100, 1 of 100 images")
