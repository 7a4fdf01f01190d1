import pytest
from transformers import AutoModelForCausalLM

import tiny


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """The folder of a tiny untrained GPT-2. Fine-tuning keeps its embeddings, so they are far apart."""
    folder = tmp_path_factory.mktemp("gpt2")
    return tiny.save_model(
        folder, "gpt2", AutoModelForCausalLM, bos_token_id=2, eos_token_id=3, initializer_range=0.3
    )
