"""Models, sources and targets whose types differ."""

import pytest
from pytorch_lightning import Trainer

import ner_da
import tiny
from fitting import fit, two_domains
from ner_da import CrossDomainDataModule, Example, FineTuner, NerDaError, Pipeline, ReadOptions, Tagger
from ner_da.evaluation.scores import score

FAST = {"batch_size": 16, "lr": 3e-3, "head_lr": 1e-2}


def only(examples, *labels):
    return [Example.from_words(e.words, [s for s in e.word_spans() if s[2] in labels]) for e in examples]


def test_a_narrow_source_does_not_erase_types_that_the_target_wants(trained):
    data = two_domains(0, source=only(tiny.sentences("news", 80), "PER"))
    tagger = fit(ner_da.MMDAdapter(Tagger.load(trained), steps=20, word_weight=0), data).tagger
    test = tiny.sentences("news", 30, seed=7)
    assert tagger.types == ["LOC", "ORG", "PER"]
    assert score(test, tagger.predict(test))["f1"] > 0.9


def test_a_type_map_is_applied_once(trained):
    test = tiny.sentences("chat", 30, seed=7)
    data = two_domains(60, source=None, test=test, type_map={"LOC": "ORG"})
    stage = fit(FineTuner(Tagger.load(trained), steps=80, **FAST), data)
    (tested,) = Trainer(logger=False, accelerator="cpu").test(stage, data, verbose=False)
    assert stage.tagger.types == ["LOC", "ORG", "PER"] and stage.state.notes["curve"]
    assert tested["test/f1"] == pytest.approx(score(test, stage.tagger.predict(test))["f1"])
    assert tested["test/f1"] > 0.9


def test_a_trained_model_stands_in_only_for_a_source_that_it_has_learnt(trained, tmp_path):
    def stages_run(name, **data):
        pipeline = Pipeline.from_config(
            "finetune", encoder=trained, output_dir=tmp_path / name, trainer={"max_steps": 2}
        )
        return [record["key"] for record in pipeline.fit(CrossDomainDataModule(**data)).metrics["stages"]]

    news, chat = tiny.sentences("news", 20), tiny.sentences("chat", 20)
    drugs = [example.renamed({"ORG": "DRUG"}) for example in news]
    assert stages_run("known", source=news, target=chat) == ["target"]
    assert stages_run("new type", source=drugs, unlabeled=["lol wow"]) == ["source"]
    assert stages_run("alone", source=news) == ["source"]


def test_the_selector_leaves_the_given_tagger_alone(trained):
    tagger = Tagger.load(trained)
    fit(
        ner_da.AdversarialSelector(tagger, steps=1),
        two_domains(target=only(tiny.sentences("chat", 40), "PER")),
    )
    assert tagger.types == ["LOC", "ORG", "PER"]


def test_a_type_with_entities_counts_as_annotated_somewhere(files):
    data = CrossDomainDataModule(files["source"], files["target"], reading=ReadOptions(types=["PER"])).load()
    assert {e.annotated for name in ("labeled", "source.source") for e in data.sets[name]} == {
        frozenset(tiny.NAMES)
    }


def test_a_target_without_any_entity_is_refused():
    with pytest.raises(NerDaError, match="no entities"):
        CrossDomainDataModule(target=only(tiny.sentences("chat", 9))).load()


def test_chinese_given_in_words_tags_raw_text_alike(encoder):
    rows = [
        ["张三", "去了", "北京", "。"],
        ["我", "在", "上海", "。"],
        ["李四", "在", "北京"],
        ["我", "去了", "上海"],
    ]
    labels = {"张三": "PER", "李四": "PER", "北京": "LOC", "上海": "LOC"}
    target = [
        Example.from_words(r, [(n, n + 1, labels[w]) for n, w in enumerate(r) if w in labels]) for r in rows
    ]
    tagger = fit(
        FineTuner(Tagger.load(encoder), steps=80, **FAST), CrossDomainDataModule(target=target)
    ).tagger
    for given in (target[0], target[0].text):
        assert [entity[:4] for entity in tagger.predict(given).entities] == [
            e[:4] for e in target[0].entities
        ]
