"""The model card that a saved tagger carries."""

import re

import yaml

from ner_da.inference.tagger import Tagger


def model_card(tagger: Tagger) -> str:
    header = {"library_name": "ner-da", "pipeline_tag": "token-classification", "tags": ["ner"]}
    facts = {"entity types": tagger.types, **tagger.about}
    rows = "\n".join(f"| {_text(name)} | {_text(value)} |" for name, value in facts.items())
    return f"""---
{yaml.safe_dump(header)}---

# Named-entity tagger

An encoder under a CRF, saved by ner-da.

| | |
| --- | --- |
{rows}

```python
from ner_da import Tagger

tagger = Tagger.load("PATH_OR_HUB_NAME")
tagger.predict(["Your text."])[0].entities
```

Expect lower accuracy on text unlike its target domain. The licences of the encoder and of the training
data apply to these weights.
"""


def _text(value: object) -> str:
    """The value as inert Markdown."""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(text.split()))
