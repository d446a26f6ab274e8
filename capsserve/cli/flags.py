"""Flags and exit codes that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_SOME_INPUTS_FAILED = 3

_MODEL_HELP = "A shipped model's name, a bundle's folder, or a tag in BentoML's model store."

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
ModelFlag = Annotated[str, typer.Option("--model", "-m", help=_MODEL_HELP)]
BackendFlag = Annotated[str, typer.Option("--backend", help="auto, onnxruntime, tensorrt or torch.")]
DeviceFlag = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
ThreadsFlag = Annotated[int | None, typer.Option("--threads", min=1, help="CPU threads. Default: the usable cores.")]
PrecisionFlag = Annotated[
    str, typer.Option("--precision", help="auto, fp32 or int8. auto takes int8 on a processor where it is faster.")
]
DigitsFlag = Annotated[
    str, typer.Option("--digits", help="What a picture holds, if you know: 1, 2, number, or row for its digits alone.")
]
TemplateFlag = Annotated[
    Path | None, typer.Option("--template", metavar="FILE", help="A JSON file of named regions, each read as a field.")
]
PagesFlag = Annotated[
    str, typer.Option("--pages", help="Of a PDF or a TIFF: first reads only that; all numbers lone pages too.")
]
RawFlag = Annotated[bool, typer.Option("--raw", help="Skip preprocessing: the pixels are the model's input.")]
MinConfidenceFlag = Annotated[
    float | None, typer.Option("--min-confidence", help="Add a low_confidence warning to answers below this.")
]
OverwriteFlag = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that capsserve did not write, or that was changed since.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
