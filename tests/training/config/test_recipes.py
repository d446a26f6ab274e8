import pytest
import torch

from capsserve.bundle import open_bundle, shipped_names
from capsserve.errors import UsageError
from capsserve.nn.networks import build_network
from capsserve.training.config.files import load_recipe, shipped_recipes


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_load(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    assert recipe.description


@pytest.mark.parametrize("name", shipped_names())
def test_each_shipped_model_has_a_recipe_for_its_architecture(name):
    recipe = load_recipe(name)
    architecture = recipe.architecture or load_recipe(f"{name}-base").architecture
    assert architecture == open_bundle(name).manifest.architecture


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("paper-mnist", 8_215_568),
        ("paper-multimnist", 11_361_808),
        ("paper-cnn-mnist", 35_445_522),
        ("paper-cnn-multimnist", 24_563_978),
    ],
)
def test_the_papers_networks_have_its_sizes(name, parameters):
    with torch.device("meta"):
        network = build_network(load_recipe(name).architecture)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters


def test_overrides_are_typed_and_reach_into_tables_and_lists():
    changes = ["steps=1_000", "optimiser.schedule=exponential", "architecture.stem.0.channels=5", "name=007"]
    recipe = load_recipe("quickstart", [*changes, "optimiser.rate_shares.stem=0.5", "architecture.decoder=[]"])
    assert (recipe.steps, recipe.optimiser.schedule, recipe.name) == (1000, "exponential", "007")
    assert (recipe.architecture.stem[0].channels, recipe.architecture.decoder) == (5, ())
    assert recipe.optimiser.rate_shares == {"stem": 0.5}


def test_a_users_recipe_extends_another_beside_it(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "quickstart"\n[optimiser]\nrate = 0.5')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\nsteps = 7')
    recipe, quickstart = load_recipe(str(tmp_path / "mine.toml")), load_recipe("quickstart")
    assert (recipe.name, recipe.steps, recipe.optimiser.rate) == ("mine", 7, 0.5)
    assert recipe.optimiser.weight_decay == quickstart.optimiser.weight_decay
    assert recipe.architecture == quickstart.architecture


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stepz=5", "unknown key 'stepz': did you mean 'steps'"),
        ("optimizer.rate=1", "did you mean 'optimiser'"),
        ("rate=1", "did you mean 'optimiser.rate'"),
        ("optimiser.lr=1", "did you mean 'optimiser.rate'"),
        ("learning_rate=1", "did you mean 'optimiser.rate'"),
        ("epochs=3", "did you mean 'steps'"),
        ("batch_size=3", "did you mean 'batch'"),
        ("data.shfit=1", "unknown key 'data.shfit': did you mean 'data.shift'"),
        ("architecture.routing.iteration=1", "did you mean 'architecture.routing.iterations'"),
        ("preparation.metod=ink", "did you mean 'preparation.method'"),
        ("architecture.stem.9.kernel=1", "'architecture.stem.9.kernel'"),
        ("steps.x=1", "'steps.x'"),
        ("steps", "is not KEY=VALUE"),
        ("steps=0", "steps: .*greater than 0"),
        ("steps=many", "steps: .*integer"),
        ("optimiser.rate=nan", "optimiser.rate: .*finite"),
        ("data.pairs=2", "data.pairs: "),
        ("architecture.input_size=[1,2,2]", "too small"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("quickstart", [override])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"step = 5", "did you mean 'steps'"),
        (b"steps = 5", "no network"),
        (b"steps = = 5", "not valid TOML"),
        (b"\xff\xfe", "not valid TOML"),
        (b'extends = "mine.toml"', "extends itself"),
        (b'extends = "quikstart"', "unknown recipe 'quikstart'.*quickstart"),
        (b"format_version = 2", "upgrade capsserve"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        load_recipe(str(tmp_path / "mine.toml"))


def test_fine_tuning_cannot_change_the_architecture():
    with pytest.raises(UsageError, match="keeps the architecture of digits"):
        load_recipe("quickstart", ["start_from=digits", "architecture.pose_dimensions=4"])
