import random

import pytest

import tiny
from ner_da import CoNLLDataModule, CrossDomainDataModule, Example, NerDaError, Tagger
from ner_da.data.corpora import load_corpus
from ner_da.datamodules.language import language_of
from ner_da.datamodules.overlap import without_overlap
from ner_da.datamodules.sampling import capped_sample
from ner_da.datamodules.segments import training_segments
from ner_da.datamodules.streams import Stream


def texts(examples):
    return [example.text for example in examples]


def test_the_budget_is_seeded_nested_and_leaves_the_rest_unlabelled():
    def sets(budget, seed):
        return CrossDomainDataModule("sample-news", "sample-gaming", budget).load(seed).sets

    small, large = sets(20, 1), sets(50, 1)
    assert (len(small["labeled"]), len(small["unlabeled"])) == (20, 240)
    assert set(texts(small["labeled"])) < set(texts(large["labeled"]))
    assert small["labeled"] == sets(20, 1)["labeled"] != sets(20, 2)["labeled"]
    assert not any(example.entities or example.is_labeled for example in small["unlabeled"])
    assert (
        sets(0, 1)["labeled"] == [] and len(sets(None, 1)["labeled"]) == len(sets(999, 1)["labeled"]) == 260
    )


def test_a_run_may_decide_only_by_explicit_validation_data(files):
    own = CrossDomainDataModule(target="sample-gaming").load()
    assert len(own.val) == 70 and "val" not in own.sets
    given = CrossDomainDataModule(target="sample-gaming", val=files["val"]).load()
    assert given.sets["val"] == given.val and len(given.val) == 25


def test_scored_sentences_reach_no_training_stream():
    test, val = tiny.sentences("chat", 10, seed=1), tiny.sentences("chat", 10, seed=2)
    disguised = [
        Example.from_words([word.upper().replace("O", "Ｏ") for word in e.words], e.word_spans())
        for e in test + val
    ]
    data = CrossDomainDataModule(
        source=tiny.sentences("news", 20) + disguised,
        target=tiny.sentences("chat", 20) + disguised,
        unlabeled=["all new", *texts(disguised)],
        budget=10,
        val=val + test[:3],
        test=test,
    ).load()
    assert {name: len(examples) for name, examples in data.sets.items()} == {
        "labeled": 10,
        "unlabeled": 11,
        "val": 10,
        "source.examples": 20,
    }
    assert len(data.test) == 10


def test_overlap_inside_longer_texts():
    scored = Example.from_text("The council met in Lagos on Monday to vote.", [])
    document = Example.from_text(
        "Ada spoke. the council met in Lagos on monday to vote. Mei left.",
        [(0, 3, "PER"), (30, 35, "LOC"), (55, 58, "PER")],
    )
    fragment, short = (
        Example.from_text("council met in Lagos on Monday to", []),
        Example.from_text("Lagos", []),
    )
    kept, affected = without_overlap([document, fragment, short], [scored])
    assert [(e.text, [x.text for x in e.entities]) for e in kept] == [
        ("Ada spoke.", ["Ada"]),
        ("Mei left.", ["Mei"]),
        ("Lagos", []),
    ]
    assert kept[1].entities[0][:2] == (0, 3) and affected == 2


def test_a_source_that_is_the_targets_text_is_left_out_unless_allowed(files, caplog):
    given = {"source": [files["source"], files["target"]], "target": files["target"]}
    assert list(CrossDomainDataModule(**given).load().sets) == ["labeled", "unlabeled", "source.source"]
    assert "Left out the source target" in caplog.text
    assert len(CrossDomainDataModule(**given, allow_overlap=True).load().sets["source.target"]) == 80


def test_source_types_take_the_targets_names():
    target = [
        e.renamed({"PER": "Person", "ORG": "team"}) for e in tiny.sentences("chat", 20, types=("PER", "ORG"))
    ]
    data = CrossDomainDataModule(tiny.sentences("news", 30), target, type_map={"ORG": "team"}).load()
    assert data.target_types == ["Person", "team"]
    assert {example.annotated for example in data.sets["source.examples"]} == {
        frozenset({"Person", "team", "LOC"})
    }


def test_a_named_datamodule_takes_the_users_own_files(files):
    data = CoNLLDataModule(files["source"], test=files["test"]).load()
    assert (len(data.sets["labeled"]), len(data.val), len(data.test)) == (120, 0, 31)


def test_a_raw_target_names_the_option_for_it(tmp_path):
    (tmp_path / "raw.txt").write_text("Just some text, with no labels in it.\nAnd a second line of it.\n")
    with pytest.raises(NerDaError, match=r"--data\.unlabeled"):
        CrossDomainDataModule(target=tmp_path / "raw.txt").load()


def test_a_capped_sample_is_seeded_ordered_and_even():
    sample = capped_sample(iter(range(10_000)), 500, 0, "numbers")
    assert sample == sorted(set(sample)) == capped_sample(range(10_000), 500, 0, "numbers")
    assert len(sample) == 500 and 4500 < sum(sample) / 500 < 5500


def test_a_stream_shows_everything_once_a_pass_in_a_new_order():
    stream = Stream(tiny.sentences("news", 10), 4)
    drawn = [index for step in range(5) for index in stream.indices(step, 0)]
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == list(range(10)) and drawn[:10] != drawn[10:]
    assert Stream(stream.examples, 4).indices(3, 0) == drawn[12:16]


@pytest.mark.parametrize("seed", range(8))
def test_segments_are_bounded_and_keep_every_word_and_entity(encoder, seed):
    rng, tokenizer = random.Random(seed), Tagger.load(encoder).tokenizer
    words, spans = [], []
    while len(words) < 600:
        words += rng.choices(["the", ".", "unknowable"], k=rng.randint(0, 30))
        length = rng.choice([1, 2, 5, 40])
        spans.append((len(words), len(words) + length, "X"))
        words += ["Ada"] * length
    document = Example.from_words(words, spans)
    segments = training_segments([document], tokenizer, 32)
    assert [word for segment in segments for word in segment.words] == words
    assert [s.text[e.start : e.end] for s in segments for e in s.entities] == [
        e.text for e in document.entities
    ]
    for segment in segments:
        assert len(tokenizer.encode(segment.words)[0]) <= 30 or segment.word_spans() == [(0, 40, "X")]


def test_training_splits_a_word_where_an_entity_ends_inside_it():
    aligned = Example.from_text("iPhoneX rocks", [(0, 6, "A"), (1, 3, "B")]).aligned()
    assert (aligned.words, aligned.word_spans()) == (["iPhone", "X", "rocks"], [(0, 1, "A")])


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("我在北京用 iPhone 给张三打电话。", "Chinese"),
        ("東京で田中さんに会いました。", "another language"),
        ("Der Rat hat am Montag in Berlin getagt und so ist es geblieben.", "another language"),
        ("De raad was maandag in Utrecht en dat is goed.", "another language"),
    ],
)
def test_language(text, language):
    assert language_of([Example.from_text(text)]) == language
    assert language_of(load_corpus("sample-gaming", "train")) == "English"


def test_documents_that_share_sentences():
    lines = [f"Sentence number {n} of a rather long report." for n in range(8)]
    training, scored = (Example.from_text(" ".join(part), []) for part in (lines[:6], lines[2:]))
    assert texts(without_overlap([training], [scored])[0]) == [" ".join(lines[:2])]
