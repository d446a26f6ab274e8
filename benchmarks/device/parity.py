"""One model in one precision against PyTorch, on one back end. The exit code is 0, 1, or 77 where it does not apply.

python -m benchmarks.device.parity MODEL PRECISION BACKEND DEVICE SCRATCH
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from filelock import FileLock

from capsserve.backends import open_backend
from capsserve.backends.self_check import first_mismatch, read_reference
from capsserve.bundle import Bundle, open_bundle
from capsserve.bundle.graphs import Precision
from capsserve.errors import CapsserveError, MissingExtraError

DOES_NOT_APPLY = 77

_LARGEST_BATCH = 20  # Small, so that engines build quickly, and yet past the sizes that are fixed.
_SIZES = 1, 3, 16, 17, 45


def exported(model: str, precision: Precision, device: str, scratch: Path) -> Bundle:
    """Each export is made once, by whichever back end's check comes first."""
    if (device, precision) == ("cpu", "fp32"):
        return open_bundle(model)
    folder = scratch / f"{model}-{precision}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            from capsserve.export.bundles import export_bundle
            from capsserve.export.settings import ExportSettings

            export_bundle(
                open_bundle(model), folder, ExportSettings("cuda", precision, max_batch=_LARGEST_BATCH, alone=True)
            )
    return open_bundle(folder)


def main(model: str, precision: str, backend: str, device: str, scratch: str) -> int:
    try:
        bundle = exported(model, cast(Precision, precision), device, Path(scratch))
        opened = open_backend(bundle, backend, device, 1, "fp32" if precision == "fp32" else "auto")
    except CapsserveError as error:
        print(error)
        return DOES_NOT_APPLY if isinstance(error, MissingExtraError) else 1
    images, expected = read_reference(bundle)
    with ThreadPoolExecutor(2) as callers:
        problems = callers.map(
            lambda size: first_mismatch(opened.infer, images, expected, opened.precision, [size]), _SIZES
        )
        problem = next(filter(None, problems), None)
    print(problem or f"matches PyTorch on {opened.device}")
    return int(problem is not None)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
