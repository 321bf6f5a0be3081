"""Weights in the hub's cache, and the sentence encoder's own settings."""

import hashlib
import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from rexgot.errors import ModelError
from rexgot.lm.local import downloads
from rexgot.lm.local.checkpoint import Checkpoint
from tests.lm.test_chat_models import built, tokenizer_with

COMMIT = "a" * 40


@pytest.fixture
def blob(tmp_path, monkeypatch):
    """The weights of `some/model`, as the hub's client stores them."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    snapshot = tmp_path / "models--some--model" / "snapshots" / COMMIT
    built("llama").save_pretrained(snapshot)
    weights = snapshot / "model.safetensors"
    stored = weights.rename(tmp_path / hashlib.sha256(weights.read_bytes()).hexdigest())
    weights.symlink_to(stored)
    return stored


def last_weight():
    checkpoint = Checkpoint("some/model", COMMIT, "some/model", "AutoModelForCausalLM")
    return checkpoint.load_model(torch.float32, "cpu").model.norm.weight.tolist()


def test_damaged_downloads_are_fetched_again_or_else_refused(blob, monkeypatch):
    whole, expected = blob.read_bytes(), last_weight()
    blob.write_bytes(whole[:-64].ljust(len(whole), b"\0"))
    with pytest.raises(ModelError, match="weights of some/model are damaged"):
        last_weight()
    monkeypatch.setattr(downloads, "hf_hub_download", lambda *_, **__: blob.write_bytes(whole))
    assert last_weight() == expected


def test_an_encoder_keeps_its_own_pooling_and_length():
    from rexgot.lm.local.encoder import SentenceEncoder

    sizes = {"vocab_size": 32, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    model = transformers.BertModel(
        transformers.BertConfig(**sizes, num_attention_heads=1, initializer_range=1.0)
    ).eval()
    tokenizer = tokenizer_with(None)
    tokenizer.pad_token = "<pad>"
    model.save_pretrained("encoder")
    tokenizer.save_pretrained("encoder")
    Path("encoder/pooling").mkdir()
    files = {
        "modules.json": [
            {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
            {"idx": 1, "name": "1", "path": "pooling", "type": "sentence_transformers.models.Pooling"},
        ],
        "sentence_bert_config.json": {"max_seq_length": 400},
        "pooling/config.json": {"word_embedding_dimension": 8, "pooling_mode": "cls"},
    }
    for name, content in files.items():
        Path("encoder", name).write_text(json.dumps(content))
    text = "tea " * 260 + "late " * 200
    first_state = model(torch.tensor([tokenizer(text).input_ids[:400]])).last_hidden_state[0, 0].detach().numpy()
    assert SentenceEncoder("encoder")([text])[0] == pytest.approx(first_state / np.linalg.norm(first_state), abs=1e-4)
