"""Tell what --data holds, and read one split of it."""

from dataclasses import dataclass
from pathlib import Path

from capsserve.errors import UsageError
from capsserve.images.settings import Preparation

from .affine import read_affnist
from .arrays import read_npz
from .datasets import DataError, Labelled, Split, find_idx_folder, has_split, read_labelled_idx
from .downloads import CHECKSUMS, download
from .folders import read_class_folders
from .smallnorb import read_smallnorb, smallnorb_in

# Training makes its own validation split, so a folder that is named for one can serve as the test set.
_SPLIT_FOLDERS = {"train": ("train", "training"), "test": ("test", "testing", "val", "validation")}


@dataclass(frozen=True)
class Source:
    path: Path
    dataset: str  # Which to look for in a folder that holds several: mnist, fashion-mnist or smallnorb.
    input_size: tuple[int, int, int]  # With `preparation`, what pictures become.
    preparation: Preparation

    def read(self, split: Split) -> Labelled | None:
        """The images of a split, or None where the data sets nothing aside for it."""
        path, title = self.path, self._title
        if path.is_file():
            return None if path.suffix == ".mat" else read_npz(path, split, title)
        if self.dataset == "smallnorb":
            return read_smallnorb(smallnorb_in(path), split)
        if folder := find_idx_folder(path, self.dataset):
            missing = split == "test" and not has_split(folder, split)
            return None if missing else read_labelled_idx(folder, split, self.dataset)
        if (path / f"{split}.npz").is_file():
            return read_npz(path / f"{split}.npz", split, title) or read_npz(path / f"{split}.npz", None, title)
        for folder in (path / name for name in _SPLIT_FOLDERS[split]):
            if folder.is_dir() and any(entry.is_dir() for entry in folder.iterdir()):
                return read_class_folders(folder, title, self.input_size, self.preparation)
        if len(files := list(path.glob("*.npz"))) == 1 and files[0].stem not in ("train", "test"):
            return read_npz(files[0], split, title)
        return None

    def read_all(self) -> Labelled:
        """Data that is not split."""
        path = self.path
        if path.suffix == ".mat" or any(path.glob("*.mat")):
            return read_affnist(path)
        files = [path] if path.is_file() else list(path.glob("*.npz"))
        arrays = read_npz(files[0], None, self._title) if len(files) == 1 else None
        return arrays or read_class_folders(path, self._title, self.input_size, self.preparation)

    @property
    def _title(self) -> str:
        return self.path.resolve().name.encode(errors="replace").decode()


def open_source(path: Path | None, dataset: str, input_size: tuple[int, int, int], preparation: Preparation) -> Source:
    """Open labelled data. Without a path, `dataset` is downloaded if it is one that can be."""
    known = dataset in CHECKSUMS
    if path is None and not known:
        raise UsageError("--data is needed: give a folder of class subfolders, an npz file or IDX files")
    path = download(dataset) if path is None else path.expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist: give a folder of IDX files or of class subfolders, or an npz file")
    return Source(path, dataset if known else "mnist", input_size, preparation)
