import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from ner_da.data.tags import TagDecoder, parse_tag, spans_to_tags
from ner_da.data.types import match_types


def tags_to_spans(tags):
    return TagDecoder().decode(list(map(parse_tag, tags)))


BIOES = st.lists(st.sampled_from(["O", *(f"{p}-{t}" for p in "BIES" for t in ("PER", "geo-loc"))]))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(BIOES, st.sampled_from(["BIES", "BILU", "BMES", "bies", "bilu"]))
def test_any_sequence_in_any_scheme_gives_seqevals_spans(tags, prefixes):
    spelling = str.maketrans("BIES", prefixes)
    respelled = [tag[0].translate(spelling) + tag[1:] for tag in tags]
    spans = tags_to_spans(respelled)
    assert spans == [(first, last + 1, label) for label, first, last in get_entities(tags)]
    assert tags_to_spans(spans_to_tags(spans, len(tags))) == spans


@pytest.mark.parametrize("tags", ["PER PER O LOC", "PER-B PER-I O LOC-B", "B_PER I_PER o B_LOC"])
def test_other_spellings(tags):
    assert tags_to_spans(tags.split()) == [(0, 2, "PER"), (3, 4, "LOC")]


@pytest.mark.parametrize("text", ["", "B-", "O-PER", "X-PER", "3", "?"])
def test_what_is_no_tag(text):
    assert parse_tag(text) is None


@pytest.mark.parametrize(
    ("sentences", "repaired"),
    [
        (["I-PER B-PER O I-LOC", "I-LOC"], []),
        (["B-PER I-PER", "O I-LOC", "B-PER I-LOC"], [1, 2]),
        (["B-PER E-PER", "S-LOC", "B-LOC O"], [2]),
    ],
    ids=["IOB1", "BIO", "BIOES"],
)
def test_only_breaches_of_the_files_own_scheme_are_repairs(sentences, repaired):
    decoder = TagDecoder()
    for place, sentence in enumerate(sentences):
        decoder.decode([parse_tag(tag) for tag in sentence.split()], place)
    assert [place for places in decoder.repairs().values() for place in places] == repaired


@pytest.mark.parametrize(
    ("old", "new", "extra", "expected"),
    [
        (["PER", "LOC", "MISC"], ["person", "地名", "game"], None, {"PER": "person", "LOC": "地名"}),
        (["creative-work"], ["Creative Work"], None, {"creative-work": "Creative Work"}),
        (["person", "PER"], ["PER"], None, {"PER": "PER"}),
        (["ORG"], ["company"], None, {}),
        (["PER", "artist"], ["PER"], {"artist": "PER"}, {"PER": "PER", "artist": "PER"}),
        (["PER"], ["PER", "player"], {"PER": "player"}, {"PER": "player"}),
    ],
)
def test_types_match_by_name(old, new, extra, expected):
    assert match_types(old, new, extra) == expected
