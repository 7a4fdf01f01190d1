import pytest
from transformers import AutoModelForCausalLM

import tiny


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """The folder of a tiny untrained GPT-2. Fine-tuning keeps its embeddings, so they are far apart."""
    settings = {"hidden_size": 64, "initializer_range": 0.1, "bos_token_id": 2, "eos_token_id": 3}
    return tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2", AutoModelForCausalLM, **settings)
