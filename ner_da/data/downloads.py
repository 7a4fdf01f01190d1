"""Where a corpus file is: in the folder NER_DA_DATA, or else in the cache, downloaded once."""

import csv
import os
from functools import cache
from pathlib import Path

from ner_da.errors import NerDaError, log

DATA_VARIABLE = "NER_DA_DATA"


@cache
def pinned_files() -> dict[str, dict[str, str]]:
    """The `url`, at a fixed commit, and the `sha256` of each file, by its path under NER_DA_DATA."""
    with Path(__file__).with_name("downloads.tsv").open(encoding="utf-8") as file:
        return {row["path"]: row for row in csv.DictReader(file, delimiter="\t")}


def fetch(path: str, terms: str) -> Path:
    """The local copy of a corpus file. `terms` are shown before a download."""
    folder = os.environ.get(DATA_VARIABLE)
    if folder and (local := Path(folder).expanduser() / path).is_file():
        return local
    import pooch  # slow to import

    pinned = pinned_files()[path]
    cached = Path(pooch.os_cache("ner-da")) / path
    if not cached.exists():
        log.info(f"Downloading {path} to {cached}. {terms}")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(pinned["url"], f"sha256:{pinned['sha256']}", cached.name, cached.parent)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "does not match the known hash" in str(error) else error
        raise NerDaError(
            f"Could not download {pinned['url']}: {cause}. Try again, or save the file as {path} in a folder "
            f"and name that folder in {DATA_VARIABLE}."
        ) from None
    return cached
