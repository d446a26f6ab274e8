import json
import shutil
import signal
from contextlib import ExitStack

import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file

from capsserve.errors import BackendError, CapsserveError, UsageError
from capsserve.training.output.checkpoints import CHECKPOINT_FILE, write_checkpoint
from capsserve.training.output.folder import claim_folder
from capsserve.training.trainer.cluster import join_cluster
from tests.support import MNIST_SAMPLE
from tests.training.support import assert_same_run, checkpoint, metrics, train

pytestmark = pytest.mark.usefixtures("no_export")


@pytest.fixture
def stopped(tmp_path, before_step):
    """A run that Ctrl-C stopped after step 6."""
    before_step(6, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(CapsserveError, match=r"stopped after step 6: .*--resume"):
        train(tmp_path / "stopped")
    return tmp_path / "stopped"


def spoil_weights(learner):
    learner.network.primary.conv.weight.data.fill_(float("nan"))


def test_after_ctrl_c_resuming_reaches_the_weights_of_an_unbroken_run(stopped, tmp_path):
    train(tmp_path / "unbroken")
    train(stopped, resume=True, data=None)
    assert_same_run(stopped, tmp_path / "unbroken")


def test_dropout_and_overrides_survive_a_sigterm(tmp_path, before_step):
    changes = "steps=4", "batch=4", "architecture.dropout=0.5", "architecture.stem=[{channels=2,kernel=5,stride=4}]"
    train(tmp_path / "unbroken", *changes, recipe="quickstart-cnn")
    before_step(2, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(CapsserveError, match="stopped after step 2"):
        train(tmp_path / "broken", *changes, recipe="quickstart-cnn")
    train(tmp_path / "broken", recipe="quickstart-cnn", resume=True)
    assert_same_run(tmp_path / "broken", tmp_path / "unbroken")


def test_another_seed_gives_other_weights(tmp_path):
    for seed in (0, 1):
        train(tmp_path / str(seed), "steps=1", f"seed={seed}")
    one, other = (checkpoint(tmp_path / seed)[1]["network.primary.conv.weight"] for seed in "01")
    assert not torch.allclose(one, other, atol=0.05)


def test_validation_picks_the_best_weights_not_the_last(tmp_path, before_step):
    kept = {}

    def ruin(learner):
        kept["weights"] = learner.average.classes.transforms.clone()
        for network in (learner.network, learner.average):
            network.classes.transforms.data.copy_(kept["weights"].roll(1, dims=1))

    before_step(31, ruin)
    train(tmp_path, "steps=32", "validate_every=30")
    record, tensors = checkpoint(tmp_path)
    assert [line["step"] for line in metrics(tmp_path)] == [30, 32]
    assert record.best.step == 30
    assert torch.equal(tensors["best.classes.transforms"], kept["weights"])


def test_a_run_ends_at_its_target_error(tmp_path):
    train(tmp_path, "target_error=1")
    assert checkpoint(tmp_path)[0].step == 4


def test_a_non_finite_loss_keeps_the_last_good_checkpoint_and_a_lower_rate_goes_on(tmp_path, before_step, capsys):
    before_step(7, spoil_weights)
    with pytest.raises(CapsserveError, match=r"not finite at step 7.* keeps step 6.*--set optimiser.rate=0.0025"):
        train(tmp_path, "checkpoint_seconds=0")
    record, tensors = checkpoint(tmp_path)
    assert record.step == 6
    assert all(tensor.isfinite().all() for tensor in tensors.values())

    train(tmp_path, "optimiser.rate=0.0025", resume=True)
    assert "optimiser.rate was 0.01 up to step 6, and then 0.0025" in capsys.readouterr().err
    train(tmp_path, resume=True)
    record, _ = checkpoint(tmp_path)
    assert (record.step, record.recipe.optimiser.rate, len(record.changes)) == (12, 0.0025, 1)


def test_a_non_finite_update_is_never_saved(tmp_path, before_step):
    before_step(3, lambda learner: learner.network.primary.conv.weight.register_hook(lambda grad: grad / 0))
    with pytest.raises(CapsserveError, match="update is not finite at step 3"):
        train(tmp_path, "checkpoint_seconds=0")
    assert checkpoint(tmp_path)[0].step == 2


@pytest.mark.parametrize("change", ["steps=20", "seed=1", "optimiser.rate=0.02"])
def test_resuming_refuses_another_recipe(stopped, change):
    with pytest.raises(UsageError, match=f"{change.split('=')[0]} was .* and is now"):
        train(stopped, change, resume=True)


def test_resuming_follows_moved_data_and_refuses_changed_data(stopped, tmp_path):
    moved = shutil.copytree(MNIST_SAMPLE, tmp_path / "moved")
    train(stopped, data=moved, resume=True)
    for path in moved.glob("t10k-*"):
        path.replace(moved / path.name.replace("t10k", "train"))
    with pytest.raises(UsageError, match="data has changed"):
        train(stopped, data=moved, resume=True)


@pytest.mark.parametrize("release_1", [False, True])
def test_a_run_on_pictures_is_tied_to_their_files_and_not_to_their_preparation(release_1, tmp_path, mnist, before_step):
    data, out = tmp_path / "data", tmp_path / "out"
    for index, (image, label) in enumerate(zip(*(part[:40] for part in mnist), strict=True)):
        (data / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 - image).resize((70, 70)).save(last := data / str(label) / f"{index}.png")
    before_step(6, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(CapsserveError, match="stopped after step 6"):
        train(out, data=data)
    if release_1:
        record, tensors = checkpoint(out)
        write_checkpoint(out / CHECKPOINT_FILE, record.model_copy(update={"data_checksum": "0" * 64}), tensors)
    train(out, data=data, resume=True)
    record = checkpoint(out)[0]
    assert (record.done, len(record.changes)) == (True, release_1)
    Image.open(last).rotate(5).save(last)
    with pytest.raises(UsageError, match="data has changed"):
        train(out, data=data, resume=True)


def test_a_damaged_or_newer_checkpoint_is_refused_and_left_alone(stopped):
    path = stopped / CHECKPOINT_FILE
    with safe_open(path, "pt") as file:
        record = json.loads(file.metadata()["record"])
    cut_short = path.read_bytes()[:-100]
    save_file({}, path, {"record": json.dumps(record | {"format_version": 2})})
    for content, message in ((path.read_bytes(), "upgrade capsserve"), (cut_short, "damaged"), (b"", "damaged")):
        path.write_bytes(content)
        with pytest.raises(CapsserveError, match=message):
            train(stopped, resume=True)
        assert path.read_bytes() == content


def test_a_run_is_not_overwritten(stopped):
    before = {path: path.read_bytes() for path in stopped.iterdir()}
    with pytest.raises(CapsserveError, match="already holds a run: add --resume"):
        train(stopped)
    assert {path: path.read_bytes() for path in stopped.iterdir()} == before


@pytest.mark.parametrize("resume", [False, True])
def test_other_files_are_not_overwritten(tmp_path, resume):
    (tmp_path / "model.json").write_text("mine")
    for out in (tmp_path, tmp_path / "model.json"):
        with pytest.raises(CapsserveError, match="choose another --out"):
            train(out, resume=resume)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_two_runs_cannot_share_a_folder(stopped):
    with ExitStack() as first:
        claim_folder(stopped, True, first)
        with pytest.raises(CapsserveError, match="another run is training"):
            train(stopped, resume=True)


def test_a_false_start_leaves_nothing_behind(tmp_path):
    with pytest.raises(CapsserveError, match="does not exist"):
        train(tmp_path / "runs" / "one", data=tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_is_one_line(tmp_path):
    with pytest.raises(CapsserveError, match="out of memory on cpu: lower batch"):
        train(tmp_path, f"batch={2**50}")


@pytest.mark.parametrize(("device", "error"), [("gpu", UsageError), ("cuda:99", BackendError)])
def test_a_missing_device_is_refused(device, error):
    with pytest.raises(error, match=device), join_cluster(device, None):
        pass
