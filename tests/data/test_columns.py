import pytest

from ner_da.data.example import Example
from ner_da.data.readers import ReadOptions, read
from ner_da.errors import NerDaError

SENTENCES = [
    [("Ada", "B-PER"), ("Obi", "I-PER"), (",", "O"), ("#", "O"), ('"', "O"), ("flew", "O")],
    [("#", "O"), ("in", "O"), ("São", "B-LOC"), ("Paulo", "I-LOC"), (";", "O")],
]
EXPECTED = [
    Example.from_words([word for word, _ in SENTENCES[0]], [(0, 2, "PER")]),
    Example.from_words([word for word, _ in SENTENCES[1]], [(2, 4, "LOC")]),
]
NUMBERS = {"O": 0, "B-PER": 1, "I-PER": 2, "B-LOC": 3, "I-LOC": 4}


def table(row, head="", between="\n", end="\n"):
    """The sentences, with w a word, q the word quoted, t its tag, s the sentence and i the position."""
    blocks = [
        "".join(
            row.format(
                w=w, q='"' + w.replace('"', '""') + '"', t=t, n=NUMBERS[t], s=s, i=i, once="" if i > 1 else s
            )
            + "\n"
            for i, (w, t) in enumerate(sentence, 1)
        )
        for s, sentence in enumerate(SENTENCES, 1)
    ]
    return (head + between.join(blocks)).replace("\n", end)


LAYOUTS = {
    "tabs": table("{w}\t{t}"),
    "spaces": table("{w} {t}"),
    "aligned": table("{w:<10}{t}"),
    "trailing spaces": table("{w}\t{t} ", between=" \n"),
    "tag first": table("{t}\t{w}"),
    "conll-2003": table("{w} NNP B-NP {t}", "-DOCSTART- -X- O O\n\n"),
    "chunks last": table("{w} {t} B-NP"),
    "label studio": table("{w} -X- _ {t}", "-DOCSTART- -X- O\n"),
    "numbered tokens": table("{i}\t{w}\t{t}", "# sent_id = 1\n", "\n# sent_id = 2\n"),
    "comments as wide as rows": table("{w} NN _ {t}", "# sent_id = 1\n", "\n# sent_id = 2\n"),
    "windows": table("{w}\t{t}", "\ufeff", end="\r\n"),
    "old mac": table("{w}\t{t}", end="\r"),
    "many blank lines": table("{w}\t{t}", "\n\n", "\n\t\n\n"),
    "csv": table("{q},{t}", "token,tag\n", ",\n"),
    "csv without quotes": table("{w},{t}"),
    "semicolons": table("{q};{t};;", "sep=;\nWord;Label;;\n", ";;;\n"),
    "title": table("{q},{t}", "My labels,\n,\nTOKEN , NER tag\n"),
    "sentence ids": table("{s},{q},{t}", "sentence_id,word,tag\n", ""),
    "ids on first rows": table("{once},{q},NN,{t}", "Sentence #,Word,POS,Tag\n", ""),
    "ids without a header": table("{s}\t{w}\t{t}", between=""),
    "ids of another name": table("{q},s{s},{t}", "word,post,tag\n", ""),
    "document ids": table("d,{q},{t}", "doc_id,word,tag\n"),
    "token ids": table("{i},{t},{q}", "id,label,text\n"),
    "spreadsheet tabs": table("{q}\t{t}", "token\ttag\n", "\t\n"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_examples(save, name):
    path = save(LAYOUTS[name])
    assert read(path, labeled=True) == read(path) == EXPECTED
    assert read(path, labeled=False) == [example.without_labels() for example in EXPECTED]


def test_only_tabs_spaces_and_newlines_separate(save):
    words = ["a", "\u3000", "\xa0", "b\u2028c", "d\x85"]
    for separator in "\t ":
        (example,) = read(save("".join(f"{word}{separator}O\n" for word in words)))
        assert example.words == words


@pytest.mark.parametrize("separator", "\t ")
def test_a_space_can_be_a_chinese_token(save, separator):
    rows = [("北", "B-LOC"), ("京", "I-LOC"), (" ", "O"), ("好", "O")]
    (example,) = read(save("".join(f"{word}{separator}{tag}\n" for word, tag in rows)))
    assert (example.text, example.entities[0].text) == ("北京 好", "北京")


def test_weibo_tokens_lose_their_positions(save):
    (example,) = read(save("北0\tB-GPE.NAM\n京1\tI-GPE.NAM\n10\tO\n211\tO\n"))
    assert (example.text, example.entities[0].label) == ("北京12", "GPE.NAM")


def test_types_can_hold_spaces(save):
    for row in ("{} -X- _ {}\n", "{}\t{}\n"):
        (example,) = read(save(row.format("Dune", "B-Book title") + row.format("sold", "O")))
        assert example.entities[0].label == "Book title"


def test_integer_tags_need_their_names(save):
    path = save(table("{w}\t{n}"))
    with pytest.raises(NerDaError, match=r"line 1: .*--tag_names .*--data.reading.tag_names"):
        read(path)
    assert read(path, ReadOptions(tag_names=list(NUMBERS))) == EXPECTED


def test_a_second_tag_column_is_mentioned_and_can_be_chosen(save, caplog):
    path = save(table("{w}\t{t}\tO", "token\tfirst\tlabel\n"))
    assert not read(path)[0].entities
    assert "--tag_column" in caplog.text
    for choice in (2, "2", -2, "First"):
        assert read(path, ReadOptions(tag_column=choice)) == EXPECTED
    with pytest.raises(NerDaError, match="the columns are token, first, label"):
        read(path, ReadOptions(tag_column="gold"))


@pytest.mark.parametrize("line", ["Lagos", "New York B-LOC", "New York", "Lagos B-", "Lagos 0", " B-LOC"])
@pytest.mark.parametrize("labeled", [True, None])
def test_a_malformed_line_is_named(save, line, labeled):
    with pytest.raises(NerDaError, match=r"data\.txt, line 3: "):
        read(save(f"Ada B-PER\nflew O\n{line}\n. O\n"), labeled=labeled)


def test_repairs_are_logged(save, caplog):
    read(save("Ada\tB-PER\n\nin\tO\nLagos\tI-LOC\n"))
    assert "line 3: repaired the tags of entities that open without a B- tag (1 in all)" in caplog.text


def test_a_declaration_holds_until_the_next_and_beats_the_option(save):
    path = save('a\tO\n\n# annotated_types = PER, "Book title"\nb\tO\n\nc\tO\n# annotated_types = *\nd\tO\n')
    declared = {"PER", "Book title"}
    assert [example.annotated for example in read(path)] == [None, declared, declared, None]
    assert [e.annotated for e in read(path, ReadOptions(types=["X"]))] == [{"X"}, declared, declared, {"X"}]
