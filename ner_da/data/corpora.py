"""The catalogue of corpora that can be named in place of a file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ner_da.data.downloads import fetch
from ner_da.data.example import Example
from ner_da.data.readers import ReadOptions, Report, stream
from ner_da.errors import NerDaError, choices

SPLITS = ("train", "val", "test")


class Part(NamedTuple):
    """A file, or the sentences from `start` to `stop` in it."""

    path: str
    start: int = 0
    stop: int | None = None


def _stream(corpus: "Corpus", path: str, options: ReadOptions) -> Iterator[Example]:
    file, separator, member = path.partition("!")
    # A published corpus's quirks are known, and nothing that its user can mend: they go unlogged.
    return stream(f"{fetch(file, corpus.terms)}{separator}{member}", options, labeled=True, report=Report())


def _columns(corpus: "Corpus", path: str) -> Iterator[Example]:
    return _stream(corpus, path, ReadOptions(format="columns", tag_column=-1))


def _cluener(corpus: "Corpus", path: str) -> Iterator[Example]:
    return _stream(corpus, path, ReadOptions(format="cluener"))


def _wikigold(corpus: "Corpus", path: str) -> Iterator[Example]:
    """One file holds a sentence's words on each line, and another its tags."""
    files = [fetch(f"{path}_{kind}.txt", corpus.terms) for kind in ("text", "label_true")]
    words, tags = (file.read_text(encoding="utf-8").rstrip("\n").split("\n") for file in files)
    if len(words) != len(tags):
        raise NerDaError(f"{files[0]} and {files[1]} differ in length. Delete them to download them again.")
    rows = [{"tokens": w.split(" "), "tags": t.split(" ")} for w, t in zip(words, tags, strict=True)]
    return stream(rows, labeled=True, report=Report())


def _packaged(corpus: "Corpus", path: str) -> Iterator[Example]:
    return stream(Path(__file__).parent / path, ReadOptions(format="boson"), labeled=True)


@dataclass(frozen=True)
class Corpus:
    """A public corpus.

    Attributes:
        splits: Where each of train, val and test is, for those that the corpus has.
        type_map: New names for the files' types; a type that it lacks keeps its name.
        lacks_spare_text: Its training split is no larger than a label budget.
    """

    name: str
    language: str
    credit: str
    licence: str
    splits: Mapping[str, Part]
    type_map: Mapping[str, str] = field(default_factory=dict)
    reader: Callable[["Corpus", str], Iterator[Example]] = field(default=_columns, repr=False)
    lacks_spare_text: bool = False

    @property
    def terms(self) -> str:
        return f"Credit: {self.credit}. Licence: {self.licence}."

    @property
    def files(self) -> dict[str, Part]:
        """Each whole file, named after the splits that are cut from it."""
        names: dict[str, list[str]] = {}
        for split, part in self.splits.items():
            names.setdefault(part.path, []).append(split)
        return {"+".join(splits): Part(path) for path, splits in names.items()}

    def read(self, part: Part, mapped: bool = True) -> list[Example]:
        examples = islice(self.reader(self, part.path), part.start, part.stop)
        return [e.renamed(self.type_map) for e in examples] if mapped and self.type_map else list(examples)


def _splits(pattern: str, *names: str | None) -> dict[str, Part]:
    return {split: Part(pattern.format(name)) for split, name in zip(SPLITS, names, strict=True) if name}


_UNSTATED = "not stated"
_SAMPLE_CREDIT = "model-written and model-labelled for ner-da"
_WNUT_TYPES = {"person": "PER", "musicartist": "PER", "geo-loc": "LOC", "company": "ORG", "sportsteam": "ORG"}
_WNUT_TYPES |= dict.fromkeys(["facility", "movie", "other", "product", "tvshow"], "MISC")
_WEIBO_TYPES = {
    f"{old}.{kind}": new
    for old, new in {"PER": "PER", "LOC": "LOC", "GPE": "LOC", "ORG": "ORG"}.items()
    for kind in ("NAM", "NOM")
}
_CLUENER_TYPES = {"name": "PER", "address": "LOC", "scene": "LOC"}
_CLUENER_TYPES |= dict.fromkeys(["company", "government", "organization"], "ORG")
_TECH, _MSRA = "scitech/tech_test", "msra/MSRA.zip!msra_train_bio"

_CATALOGUE = [
    Corpus("conll2003", "en", "Tjong Kim Sang & De Meulder 2003; text from Reuters",
           "Reuters' data use agreement", _splits("conll2003/eng.{}", "train", "testa", "testb")),
    Corpus("wnut2016", "en", "Strauss, Toma, Ritter, de Marneffe & Xu 2016; Ritter et al. 2011",
           "not stated; its repository is GPL-3.0",
           _splits("wnut2016/{}", "train", "dev", "test"), _WNUT_TYPES),
    Corpus("wnut2017", "en", "Derczynski, Nichols, van Erp & Limsopatham 2017", "CC BY 4.0",
           _splits("wnut2017/{}", "wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")),
    Corpus("wikigold", "en",
           "Balasuriya, Ringland, Nothman, Murphy & Curran 2009; split by Liang et al. 2020; "
           "files from Meng et al. 2021",
           "CC BY 4.0", _splits("wikigold/{}", "train", "valid", "test"), reader=_wikigold),
    Corpus("webpage", "en",
           "Ratinov & Roth 2009; split by Liang et al. 2020; files from the authors of Towards DS-NER, 2025",
           _UNSTATED, _splits("webpage/{}.txt", "train", "dev", "test")),
    Corpus("scitech", "en", "Jia, Liang & Zhang 2019; text from CBS News", _UNSTATED,
           {"train": Part(_TECH, 1269, 1769), "val": Part(_TECH, 1769), "test": Part(_TECH, 0, 1269)}),
    *(Corpus(f"crossner-{domain}", "en", "Liu et al. 2021", "MIT",
             _splits(f"crossner/{domain}/{{}}.txt", "train", "dev", "test"), lacks_spare_text=True)
      for domain in ("ai", "literature", "music", "politics", "science")),
    Corpus("msra", "zh", "Microsoft Research Asia; Levow 2006", _UNSTATED,
           {"train": Part(_MSRA, 0, 43_000), "val": Part(_MSRA, 43_000),
            "test": Part("msra/MSRA.zip!msra_test_bio")}),
    Corpus("weibo", "zh", "Peng & Dredze 2015; revised by He & Sun 2016",
           "labels CC BY-SA 3.0; messages under Weibo's terms of service",
           _splits("weibo/weiboNER_2nd_conll.{}", "train", "dev", "test"), _WEIBO_TYPES),
    Corpus("peoples-daily", "zh", "zjy-ucas/ChineseNER; text and labels from MSRA (Levow 2006)", _UNSTATED,
           _splits("peoples_daily/example.{}", "test", "dev", None)),
    Corpus("cluener", "zh", "Xu et al. 2020; text from THUCTC and Sina News", _UNSTATED,
           _splits("cluener/{}.json", "train", None, "dev"), _CLUENER_TYPES, _cluener),
    Corpus("resume", "zh", "Zhang & Yang 2018", _UNSTATED,
           _splits("resume/{}.char.bmes", "train", "dev", "test"), {"NAME": "PER"}),
    Corpus("sample-news", "en", _SAMPLE_CREDIT, "MIT",
           _splits("sample/news-{}.txt", "train", None, None), reader=_packaged),
    Corpus("sample-gaming", "en", _SAMPLE_CREDIT, "MIT",
           _splits("sample/gaming-{}.txt", *SPLITS), reader=_packaged),
]  # fmt: skip

CORPORA: Mapping[str, Corpus] = {corpus.name: corpus for corpus in _CATALOGUE}


def find_corpus(name: str) -> Corpus | None:
    """The corpus of that name, in any letter case and with `_` for `-`."""
    return CORPORA.get(name.strip().lower().replace("_", "-"))


def load_corpus(name: str, split: str, *, mapped: bool = True) -> list[Example]:
    """A split's examples, or none if the corpus lacks the split. `mapped` applies the corpus's type map."""
    if (corpus := find_corpus(name)) is None:
        raise NerDaError(f"Unknown corpus {name!r}. {choices(name, CORPORA)}")
    if split not in SPLITS:
        raise NerDaError(f"Unknown split {split!r}. {choices(split, SPLITS)}")
    return corpus.read(corpus.splits[split], mapped) if split in corpus.splits else []
