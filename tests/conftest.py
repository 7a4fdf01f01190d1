import os
import sys

import pytest

# Tiny models gain nothing from threads, and the tests run in parallel.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["WANDB_MODE"] = "offline"


def pytest_configure(config):
    if "not weights" in config.option.markexpr:
        os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(autouse=True)
def _no_seed_left_behind():
    yield
    os.environ.pop("PL_GLOBAL_SEED", None)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny untrained BERT."""
    import tiny

    return tiny.save_model(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Paths of column files: source, target, val and test."""
    import tiny
    from ner_da.data.writers import write

    folder = tmp_path_factory.mktemp("data")
    plan = {"source": ("news", 120), "target": ("chat", 80), "val": ("chat", 25), "test": ("chat", 31)}
    for seed, (name, (domain, count)) in enumerate(plan.items()):
        with (folder / f"{name}.conll").open("w", encoding="utf-8") as file:
            write(tiny.sentences(domain, count, seed), file, "columns")
    return {name: str(folder / f"{name}.conll") for name in plan}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, encoder, files):
    """The folder of a tiny tagger that has learnt the source."""
    from ner_da import CrossDomainDataModule, FineTuner, Pipeline

    stages = {"source": FineTuner(steps=150, batch_size=16, lr=3e-3, head_lr=1e-2)}
    folder = tmp_path_factory.mktemp("trained") / "run"
    Pipeline(stages, encoder, folder).fit(CrossDomainDataModule(source=files["source"]))
    return str(folder / "model")


@pytest.fixture(scope="session")
def command():
    """How to start `ner-da` as a process of its own."""
    return [sys.executable, "-m", "ner_da"]
