"""Write data sets as their publishers do."""

import numpy as np
from scipy.io import savemat


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


def write_affnist(path, images, labels):
    """A struct with one column for each image, whose pixels run row by row."""
    savemat(path, {"affNISTdata": {"image": images.reshape(len(images), -1).T, "label_int": labels[None]}})
    return path
