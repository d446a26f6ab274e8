import json
import subprocess
import sys

import pytest

from tests.support import SAMPLES, assert_one_line_error, run_cli

SEVEN = SAMPLES / "seven.png"


def test_predict_answers_the_good_and_names_the_bad(tmp_path):
    bad = tmp_path / "bad\x1b[2J.png"
    bad.write_text("hello")
    result = run_cli("predict", SEVEN, bad)
    assert result.stdout.startswith(f"{SEVEN}: 7 (confidence ")
    assert_one_line_error(result, 3, "bad\\x1b[2J.png is not an image")


def test_predict_prints_one_json_object_per_line():
    with SEVEN.open("rb") as piped:
        result = run_cli("predict", "--json", SAMPLES / "overlap.png", "-", stdin=piped)
    assert result.returncode == 0
    assert [sorted(json.loads(line)["digits"]) for line in result.stdout.splitlines()] == [[3, 4], [7]]


@pytest.mark.parametrize(
    ("arguments", "code", "word"),
    [
        (["predict"], 2, "IMAGE"),
        (["predcit"], 2, "predict"),
        (["predict", SEVEN, "--digits", "9"], 2, "auto"),
        (["predict", SEVEN, "--model", "nope"], 1, "capsnet-mnist"),
    ],
)
def test_a_mistake_gets_one_line(arguments, code, word):
    result = run_cli(*arguments)
    assert_one_line_error(result, code, word)
    assert len(result.stderr.splitlines()) == 1


def test_models_lists_sizes_and_errors():
    listing = run_cli("models").stdout
    assert "8,215,568" in listing
    assert "MNIST 0.34%" in listing
    assert "digits" in [manifest["name"] for manifest in json.loads(run_cli("models", "--json").stdout)]


def imported_by(code):
    program = f"import sys; {code}; print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()


def test_help_imports_nothing_heavy():
    modules = imported_by("from capsserve.cli.main import main; sys.argv[1:] = ['--help']; main()")
    assert not {"numpy", "pydantic", "torch", "bentoml"} & set(modules)


def test_shipped_models_run_without_torch():
    modules = imported_by(
        "import capsserve.bundle; "
        f"[capsserve.load(name).predict({str(SEVEN)!r}).scores[7] for name in capsserve.bundle.shipped_names() "
        "if name != 'finder']"
    )
    assert "onnxruntime" in modules
    assert not {"torch", "onnx"} & set(modules)
