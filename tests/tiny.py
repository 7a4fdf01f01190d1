"""Tiny models and data that the tests share."""

import random
from functools import cache

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from ner_da import Example

NAMES = {
    "PER": ["Ada", "Omar Diaz", "Mei", "Lena Novak", "Kofi"],
    "LOC": ["Lagos", "New Delhi", "Oslo", "Lima", "Cape Town"],
    "ORG": ["Acme", "Harbour Bank", "Nordwind", "Delta Works"],
}
FILLERS = {
    "news": "the report said that talks with from ended on monday after a vote in".split(),  # noqa: SIM905
    "chat": "lol omg just saw so good wow u gonna play tonight again with at".split(),  # noqa: SIM905
}


def sentences(domain, count, seed=0, types=tuple(NAMES)):
    """Random sentences of a domain's words and of names that a tiny model learns in a few steps."""
    rng, examples = random.Random(f"{domain} {seed}"), []
    for _ in range(count):
        words, spans = [], []
        for _ in range(rng.randint(1, 3)):
            words += rng.choices(FILLERS[domain], k=rng.randint(2, 4))
            label = rng.choice(types)
            name = rng.choice(NAMES[label]).split()
            spans.append((len(words), len(words) + len(name), label))
            words += name
        examples.append(Example.from_words([*words, "."], spans))
    return examples


@cache
def tokenizer():
    words = [
        word for group in (*NAMES.values(), *FILLERS.values()) for entry in group for word in entry.split()
    ]
    letters = [chr(code) for code in range(33, 127)] + list("北京上海我在去了张三李四。")
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = dict.fromkeys([*special, *letters, *(f"##{letter}" for letter in letters), *words])
    backend = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(pieces)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    roles = ["pad_token", "unk_token", "cls_token", "sep_token", "mask_token"]
    return PreTrainedTokenizerFast(tokenizer_object=backend, **dict(zip(roles, special, strict=True)))


def save_model(folder, kind="bert", factory=AutoModel, **settings):
    """Saves a two-layer transformers model with random weights, and returns its path."""
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = AutoConfig.for_model(kind, vocab_size=len(tokenizer()), pad_token_id=0, **{**sizes, **settings})
    torch.manual_seed(0)
    factory.from_config(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)
