import numpy as np
import pytest
import torch
from transformers import AutoModel

import tiny
from ner_da import Example, Tagger
from ner_da.datamodules.batching import Batcher
from ner_da.datamodules.segments import training_segments
from ner_da.datamodules.streams import Stream
from ner_da.datamodules.windows import Windows
from ner_da.nn.dropout import dropout
from ner_da.nn.encoder import PACKABLE

SETTINGS = {
    "modernbert": {
        "local_attention": 4,
        "global_attn_every_n_layers": 2,
        "cls_token_id": 2,
        "sep_token_id": 3,
    },
    "distilbert": {"hidden_dim": 64},
}


@pytest.mark.parametrize("kind", [*sorted(PACKABLE), "modernbert", "deberta-v2", "mpnet"])
def test_every_layout_equals_one_sentence_at_a_time(kind, tmp_path):
    folder = tiny.save_model(tmp_path, kind, **SETTINGS.get(kind, {}))
    tagger, plain = Tagger.load(folder, "cpu"), AutoModel.from_pretrained(folder)
    examples = tiny.sentences("news", 30)
    expected = []
    for example in examples:
        encoded = tiny.tokenizer()(example.words, is_split_into_words=True, return_tensors="pt")
        firsts = [encoded.word_to_tokens(word).start for word in range(len(example.words))]
        expected.append(plain(input_ids=encoded["input_ids"]).last_hidden_state[0, [0, *firsts]])
    tagger.retype(sorted(tiny.NAMES))
    encoder = tagger.network.encoder
    layouts = {
        encoder.layout(torch.device(d), training) for d in ("cpu", "cuda") for training in (True, False)
    }
    assert layouts == ({"ragged", "rows", "padded"} if kind in PACKABLE else {"padded"})
    for layout in layouts:
        batcher = Batcher(tagger.tokenizer, tagger.types, 64, layout)
        batch = batcher({"all": Stream(examples, 30)}, np.random.default_rng(0))
        features = tagger.network(batch)
        torch.testing.assert_close(features.sentences, torch.stack([each[0] for each in expected]))
        torch.testing.assert_close(
            features.words[batch.words_of("all")], torch.cat([e[1:] for e in expected])
        )


@pytest.mark.parametrize("layout", ["ragged", "rows", "padded"])
@pytest.mark.parametrize("seed", range(5))
def test_windows_hold_each_words_first_piece_with_context_on_both_sides(encoder, layout, seed):
    rng, tokenizer = np.random.default_rng(seed), Tagger.load(encoder).tokenizer
    vocabulary = ["the", "Ada", "unknowable", "\u200b", "北", "x" * 300, "[SEP]"]
    examples = [Example.from_words(list(rng.choice(vocabulary, size))) for size in rng.integers(1, 120, 9)]
    windows = Windows(examples, tokenizer, 32)
    pieces, index = windows.lay_out(windows.longest_first(), layout)
    ids, counts = tokenizer.encode([word for example in examples for word in example.words])
    assert windows.lengths.max() <= 32
    assert pieces.ids.flatten()[index].tolist() == [2] * 9 + ids[counts.cumsum() - counts].tolist()
    assert (pieces.ids == 3).sum() == len(windows.lengths)
    sentence = np.repeat(np.arange(9), windows.word_counts)
    before = counts.cumsum() - counts - (windows.piece_counts.cumsum() - windows.piece_counts)[sentence]
    after = windows.piece_counts[sentence] - before - 1
    position = pieces.positions.flatten()[index[9:]].numpy()
    assert (position - 1 >= np.minimum(before, 4)).all()
    assert (windows.lengths[windows.owners[9:]] - position - 2 >= np.minimum(after, 4)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_document_is_read_as_its_training_segments(encoder, seed):
    tagger = Tagger.load(encoder, "cpu", "32")
    tagger.max_pieces = 32
    words = [word for example in tiny.sentences("news", 40, seed) for word in example.words]
    documents = [Example.from_words(part) for part in (words[:150], words[150:153], words[153:])]
    segments = training_segments(documents, tagger.tokenizer, 32)
    assert len(segments) > 10
    whole, cut = (next(tagger.read(texts, lambda words: words)).words for texts in (documents, segments))
    torch.testing.assert_close(whole, cut)


@pytest.mark.parametrize("kind", sorted(PACKABLE))
def test_the_frozen_copy_gives_the_vectors_of_fp32_within_rounding(kind, tmp_path):
    tagger = Tagger.load(tiny.save_model(tmp_path, kind, initializer_range=0.3), "cpu", "bf16")
    examples = tiny.sentences("news", 20)
    frozen = tagger.embed(examples)
    tagger.precision = "32-true"
    assert 0 < (frozen - tagger.embed(examples)).norm() < 0.05 * frozen.norm()


def test_chinese_is_not_cut_at_a_full_stop_inside_a_name(encoder):
    example = Example.from_text("我在北京。" * 5 + "我去了J.K.张三在上海。")
    windows = Windows([example], Tagger.load(encoder).tokenizer, 34)
    assert windows.lengths.tolist() == [27, 15]


def test_a_stream_swaps_its_share_of_entities_for_others_of_their_type():
    examples = tiny.sentences("news", 400)
    plain, swapped = (Stream(examples, 400, swap_share=share).draw(3, 0).examples for share in (0, 0.5))
    pairs = [
        pair for a, b in zip(plain, swapped, strict=True) for pair in zip(a.entities, b.entities, strict=True)
    ]
    assert all(new.label == old.label and new.text in tiny.NAMES[old.label] for old, new in pairs)
    # One draw in four or five is the same name again.
    assert np.mean([old.text != new.text for old, new in pairs]) == pytest.approx(0.39, abs=0.05)
    assert swapped == Stream(examples, 400, swap_share=0.5).draw(3, 0).examples


def test_types_that_were_not_looked_for_stay_open(encoder):
    tagger = Tagger.load(encoder)
    partial = Example.from_words(["Omar", "Diaz", "in"], [(0, 2, "PER")], annotated=frozenset({"PER"}))
    streams = {"a": Stream([partial, Example.from_words(["in"]), Example.from_text("in")], 3)}
    batch = Batcher(tagger.tokenizer, ["LOC", "PER"], 32, "ragged")(streams, np.random.default_rng(0))
    assert batch.allowed.int().tolist() == [
        [0, 0, 0, 1, 0],
        [0, 0, 0, 0, 1],
        [1, 1, 1, 0, 0],
        [1, 0, 0, 0, 0],
        [1] * 5,
    ]


def test_retyping_keeps_scores_by_name_and_adds_merged_probabilities(encoder):
    tagger = Tagger.load(encoder)
    tagger.retype(["A", "B", "C"])
    head, words = tagger.network.head, torch.randn(6, 32)
    torch.nn.init.normal_(head.crf.transitions)
    grown = head.retyped(["new", "C", "a"], {"A": "a"})
    torch.testing.assert_close(grown(words)[:, [0, 3, 4, 5, 6]], head(words)[:, [0, 5, 6, 1, 2]])
    assert grown.crf.transitions[3, 5] == head.crf.transitions[5, 1]
    merged = head.retyped(["AB"], {"A": "AB", "B": "AB"})
    torch.testing.assert_close(merged(words)[:, 1], head(words)[:, [1, 3]].logsumexp(1))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(401, 999), 0.1)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.003)
