"""`capsserve models`."""

import json

from . import flags
from .terminal import table


def models(as_json: flags.JsonFlag = False) -> None:
    """List the shipped models."""
    from capsserve.bundle import PRETRAINED, read_manifest, shipped_names

    manifests = [read_manifest(PRETRAINED / name) for name in shipped_names()]
    if as_json:
        print(json.dumps([manifest.model_dump(mode="json") for manifest in manifests]))
        return
    rows = [
        [
            manifest.name,
            "x".join(map(str, manifest.input_size[1:])),
            ", ".join(map(str, manifest.digit_counts)) if manifest.reads_symbols else "a line" * manifest.reads_lines,
            f"{manifest.parameters:,}",
            "; ".join(f"{result.dataset} {result.error:.2%}" for result in manifest.accuracy),
        ]
        for manifest in manifests
    ]
    print(table(["model", "input", "digits read", "parameters", "measured error"], rows))
