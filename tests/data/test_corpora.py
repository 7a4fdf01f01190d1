import csv
import hashlib
import os
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pooch
import pytest

from ner_da.data import downloads
from ner_da.data.checks import count_entities
from ner_da.data.corpora import CORPORA, find_corpus, load_corpus
from ner_da.data.sources import load_source
from ner_da.errors import NerDaError

with Path(__file__).with_name("corpus_counts.tsv").open() as file:
    COUNTS = {(row["corpus"], row["splits"]): row for row in csv.DictReader(file, delimiter="\t")}
PUBLIC = [corpus for corpus in CORPORA.values() if not corpus.name.startswith("sample")]
CONTENT = b"Ada\tB-person\nin\tO\nLagos\tB-geo-loc\n"

needs_corpora = pytest.mark.skipif(not os.environ.get("NER_DA_DATA"), reason="NER_DA_DATA is not set")


@needs_corpora
@pytest.mark.parametrize(("name", "splits"), [(c.name, splits) for c in PUBLIC for splits in c.files])
def test_every_file_has_its_known_counts(name, splits):
    examples = CORPORA[name].read(CORPORA[name].files[splits], mapped=False)
    expected = COUNTS[name, splits]
    assert len(examples) == int(expected["sentences"])
    assert sum(len(example.starts) for example in examples) == int(expected["tokens"])
    assert ",".join(f"{label}={n}" for label, n in count_entities(examples).items()) == expected["entities"]


@needs_corpora
def test_splits_that_are_cut_from_one_file():
    assert [len(load_corpus("scitech", split)) for split in ("train", "val", "test")] == [500, 231, 1269]
    assert len(load_corpus("msra", "val")) == 2000
    assert count_entities(load_corpus("weibo", "test")) == {"LOC": 77, "ORG": 56, "PER": 285}


@pytest.fixture
def mirror(tmp_path, monkeypatch, save):
    """A loopback server that stands in for wnut2016's home, and the requests that it gets."""
    requests = Counter()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests[self.path] += 1

    save(CONTENT, "served/train")
    save(b"altered", "served/dev")
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address, sha256 = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(CONTENT).hexdigest()
    pinned = {
        f"wnut2016/{name}": {"url": f"{address}/{name}", "sha256": sha256}
        for name in ("train", "dev", "test")
    }
    monkeypatch.setattr(downloads, "pinned_files", lambda: pinned)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("NER_DA_DATA", str(tmp_path / "local"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield requests
    server.shutdown()
    server.server_close()


def test_a_corpus_is_downloaded_once_and_its_types_are_mapped(mirror):
    assert count_entities(load_corpus("wnut2016", "train")) == {"LOC": 1, "PER": 1}
    assert count_entities(load_corpus("wnut2016", "train", mapped=False)) == {"geo-loc": 1, "person": 1}
    assert mirror == {"/train": 1}


def test_a_local_copy_needs_no_download(mirror, save):
    save("Obi\tB-person\n", "local/wnut2016/train")
    assert load_corpus("wnut2016", "train")[0].text == "Obi"
    assert not mirror


@pytest.mark.parametrize(("split", "cause"), [("val", "checksum is wrong"), ("test", "404")])
def test_a_failed_download_is_explained_and_leaves_nothing(mirror, tmp_path, split, cause):
    with pytest.raises(NerDaError, match=f"{cause}.*NER_DA_DATA"):
        load_corpus("wnut2016", split)
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_every_public_file_is_pinned():
    for corpus in PUBLIC:
        for part in corpus.splits.values():
            assert any(path.startswith(part.path.partition("!")[0]) for path in downloads.pinned_files())


def test_names_and_missing_splits():
    assert find_corpus("CrossNER_AI") is CORPORA["crossner-ai"]
    assert load_corpus("sample-news", "test") == []
    assert list(load_source("sample-gaming:dev", "train")) == load_corpus("sample-gaming", "val")
    assert not any(example.is_labeled for example in load_source("sample-news", "train", labeled=False))


def test_a_file_wins_over_a_corpus_but_a_folder_does_not(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("Mine\n", "sample-news")
    save("Mine\n", "sample-gaming/notes.txt")
    assert next(load_source("sample-news", "train")).text == "Mine"
    assert next(load_source("./sample-gaming", "train")).text == "Mine"
    assert next(load_source("sample-gaming", "train")).is_labeled


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("conll203", "Did you mean 'conll2003'"),
        ("missing.conll", "no such file"),
        ("sample-news", "no test split. Use sample-news:train"),
        ("sample-news:tset", "no split 'tset'"),
    ],
)
def test_an_unknown_source_is_explained(source, message):
    with pytest.raises(NerDaError, match=message):
        list(load_source(source, "test"))
