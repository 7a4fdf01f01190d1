"""Which entity types of two label sets are the same type."""

from collections.abc import Mapping, Sequence

from ner_da.data.example import fold
from ner_da.errors import NerDaError

_SYNONYMS = {
    "PER": ["per", "pers", "person", "persons", "people", "person_name", "人名", "人物", "姓名"],
    "LOC": ["loc", "location", "locations", "location_name", "place", "地名", "地点"],
    "ORG": ["org", "organisation", "organization", "organisations", "organizations", "org_name",
            "机构", "机构名", "组织", "组织名", "组织机构"],
    "MISC": ["misc", "miscellaneous"],
    "PRODUCT": ["prod", "product", "product_name", "产品", "产品名"],
    "COMPANY": ["company", "company_name", "corp", "corporation", "公司", "公司名"],
    "FACILITY": ["fac", "facility"],
}  # fmt: skip

ALIASES: Mapping[str, str] = {alias: name for name, aliases in _SYNONYMS.items() for alias in aliases}
"""True synonyms only: a company is an organisation, but the two types do not mark the same spans."""


def fold_type(name: str) -> str:
    """A type's name without its case and punctuation."""
    return "".join(filter(str.isalnum, fold(name))) or name


_FOLDED_ALIASES = {fold_type(alias): fold_type(name) for alias, name in ALIASES.items()}


def canonical_type(name: str) -> str:
    """A form that the names of one type share, synonyms included."""
    folded = fold_type(name)
    return _FOLDED_ALIASES.get(folded, folded)


def match_types(
    old: Sequence[str], new: Sequence[str], extra: Mapping[str, str] | None = None
) -> dict[str, str]:
    """The new name of each old type that has one.

    The pairs in `extra` come first, and only they can merge several old types. Then come equal names, names
    that differ in case or punctuation, and `ALIASES`.
    """
    matches = {name: to for name, to in (extra or {}).items() if name in old and to in new}
    free = list(new)
    for key in (str, fold_type, canonical_type):
        for name in old:
            same = [other for other in free if key(other) == key(name)]
            if same and name not in matches:
                matches[name] = same[0]
                free.remove(same[0])
    return {name: matches[name] for name in old if name in matches}


def parse_names(text: str) -> list[str]:
    """Types or tags as they are typed in an option: A,B or [A, B]."""
    return [name for part in text.strip("[]").split(",") if (name := part.strip(" '\""))]


def parse_type_map(text: str, option: str) -> dict[str, str]:
    """Pairs as they are typed in an option: A=B,C=D or {A: B, C: D}."""
    pairs = {}
    for pair in filter(str.strip, text.strip("{}").split(",")):
        names = [name.strip(" '\"") for name in pair.split("=" if "=" in pair else ":")]
        if len(names) != 2:
            raise NerDaError(f"--{option} has {pair!r}, and takes MODEL=DATA pairs such as LOC=city.")
        pairs[names[0]] = names[1]
    return pairs
