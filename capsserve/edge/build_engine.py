"""Build this bundle's TensorRT engines on the device that will run them, and keep those that answer as PyTorch does.

It needs trtexec and Python 3.10, and no package.
"""

import argparse
import hashlib
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parents[2]
_JETPACK_TRTEXEC = "/usr/src/tensorrt/bin/trtexec"
_LOG_LINES = 15


class BuildError(Exception):
    pass


class Network:
    """One of the bundle's networks, each of which has a folder of its own."""

    def __init__(self, folder: Path, engine: Path | None) -> None:
        self.folder, self.engine = folder, engine or folder / "model.plan"
        self._manifest = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        self.graph = next(graph for graph in self._manifest["graphs"] if graph["role"] == "encoder")
        self.input_size: list[int] = self._manifest["architecture"]["input_size"]

    def checked_graph(self) -> Path:
        path: Path = self.folder / self.graph["file"]
        if hashlib.sha256(path.read_bytes()).hexdigest() != self._manifest["files"][path.name]:
            raise BuildError(f"{path} does not match its checksum: copy the bundle again")
        return path


def networks(out: Path | None) -> dict[str, Network]:
    """By their part in reading. With `out`, the model's engine is that file, and the others lie beside it."""
    found = {}
    for role, place in json.loads((BUNDLE / "reader.json").read_text(encoding="utf-8"))["networks"].items():
        engine = out if out is None or place == "." else out.with_stem(f"{out.stem}-{role}")
        found[role] = Network((BUNDLE / place).resolve(), engine)
    return found


class Trtexec:
    """Runs in `scratch` on plain file names, since its options give colons and commas a meaning."""

    def __init__(self, program: str, scratch: Path, input_size: list[int]) -> None:
        found = shutil.which(program)
        if found is None:
            raise BuildError(f"{program} was not found: install TensorRT, or give its place with --trtexec")
        self._program, self._scratch, self._input_size = Path(found).absolute(), scratch, input_size
        self._help = subprocess.run([self._program, "--help"], capture_output=True, text=True, check=False).stdout

    def build(self, graph: Path, max_batch: int, workspace_mib: int) -> Path:
        self._run(
            f"--onnx={graph}",
            "--saveEngine=draft.plan",
            f"--minShapes={self._shape(1)}",
            f"--optShapes={self._shape(min(16, max_batch))}",
            f"--maxShapes={self._shape(max_batch)}",
            f"--memPoolSize=workspace:{workspace_mib}",
            "--noTF32",
            "--skipInference",
            *self._if_known("--stronglyTyped"),
        )
        return self._scratch / "draft.plan"

    def infer(self, images: bytes, count: int) -> dict[str, list[list[float]]]:
        """Each output, with a flat row for each image."""
        (self._scratch / "image.bin").write_bytes(images)
        self._run(
            "--loadEngine=draft.plan",
            f"--shapes={self._shape(count)}",
            "--loadInputs=image:image.bin",
            "--exportOutput=outputs.json",
            "--iterations=1",
            "--warmUp=0",
            "--duration=0",
            *self._if_known("--includeDataTransfers"),
        )
        try:
            outputs = json.loads((self._scratch / "outputs.json").read_text())
        except ValueError:
            raise BuildError("the engine gives NaN or infinity: export the model in a higher precision") from None
        return {output["name"]: _pieces(output["values"], len(output["values"]) // count) for output in outputs}

    def _shape(self, batch: int) -> str:
        return "image:" + "x".join(map(str, [batch, *self._input_size]))

    def _if_known(self, option: str) -> list[str]:
        """TensorRT 10 and 11 differ in these."""
        return [option] if option in self._help else []

    def _run(self, *options: str) -> None:
        command = [str(self._program), *options]
        print(*command, file=sys.stderr)
        result = subprocess.run(
            command, cwd=self._scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False
        )
        if result.returncode:
            print(*result.stdout.splitlines()[-_LOG_LINES:], sep="\n", file=sys.stderr)
            raise BuildError(f"trtexec failed with exit code {result.returncode}: its last lines are above")


def check_engine(trtexec: Trtexec, folder: Path, max_batch: int) -> float:
    """The largest difference from PyTorch, measured as `capsserve export` measures it."""
    vectors = json.loads((folder / "vectors.json").read_text())
    images = (folder / "image.bin").read_bytes()
    image_bytes = len(images) // len(vectors["scores"])
    batches = [trtexec.infer(batch, len(batch) // image_bytes) for batch in _pieces(images, max_batch * image_bytes)]
    scores, poses = ([row for batch in batches for row in batch[name]] for name in ("scores", "poses"))
    gaps = [
        max(_gap(score_row, wanted_scores), _gap(pose_row, wanted_poses) / max(1, *map(abs, wanted_poses)))
        for score_row, pose_row, wanted_scores, wanted_poses in zip(
            scores, poses, vectors["scores"], vectors["poses"], strict=True
        )
    ]
    past = sum(gap > vectors["tolerance"] for gap in gaps)
    if past > len(gaps) * vectors["outlier_share"] or max(gaps) > vectors["outlier_tolerance"]:
        raise BuildError(
            f"the engine is wrong: {past} of {len(gaps)} images differ from PyTorch by more than "
            f"{vectors['tolerance']:g}, by up to {max(gaps):.2g}; export the model in a higher precision"
        )
    return max(gaps)


def build(program: str, network: Network, workspace_mib: int) -> None:
    path, largest = network.checked_graph(), network.graph["gpu_chunk"]
    with tempfile.TemporaryDirectory(prefix=".build-", dir=network.engine.resolve().parent) as scratch:
        trtexec = Trtexec(program, Path(scratch), network.input_size)
        engine = trtexec.build(path, largest, workspace_mib)
        difference = check_engine(trtexec, network.folder / "vectors", largest)
        engine.replace(network.engine)
    print(f"{network.engine} takes batches of 1 to {largest}, and is within {difference:.1g} of PyTorch")


def _gap(found: list[float], expected: list[float]) -> float:
    gaps = (abs(one - other) for one, other in zip(found, expected, strict=True))
    return max(math.inf if math.isnan(gap) else gap for gap in gaps)


def _pieces(values: Any, size: int) -> list[Any]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trtexec", default=shutil.which("trtexec") or _JETPACK_TRTEXEC)
    parser.add_argument("--out", type=Path, help="default: model.plan in each network's folder")
    parser.add_argument("--workspace", type=int, default=1024, help="scratch memory in MiB")
    arguments = parser.parse_args()
    try:
        for network in networks(arguments.out).values():
            build(arguments.trtexec, network, arguments.workspace)
    except (BuildError, OSError) as error:
        sys.exit(f"error: {error}")
