"""Telling which engine a checkpoint needs."""

from dataclasses import replace
from typing import Any

from rexgot.errors import ModelError
from rexgot.lm.config import ModelSpec
from rexgot.lm.local import hardware
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.engine import LocalEngine
from rexgot.lm.local.prepared import Prepared
from rexgot.lm.local.seq2seq import Seq2SeqEngine


def open_engine(spec: ModelSpec) -> LocalEngine:
    """Reads no weights. The other families are imported only if needed, since they import transformers."""
    device, checkpoint = hardware.choose_device(spec.device), Checkpoint.find(spec)
    if Prepared(checkpoint.source, checkpoint.revision).or_sibling():
        return Seq2SeqEngine(spec, checkpoint, device)
    config = checkpoint.config
    architecture = next(iter(config.architectures or ()), config.model_type)
    if architecture.endswith("ForSequenceClassification"):
        from rexgot.lm.local.entailment import EntailmentEngine

        return EntailmentEngine(spec, checkpoint, device)
    if config.is_encoder_decoder and getattr(config, "decoder_start_token_id", None) is not None:
        return Seq2SeqEngine(spec, checkpoint, device)
    if auto_class := _chat_class(config):
        from rexgot.lm.local.causal import CausalEngine

        return CausalEngine(spec, replace(checkpoint, auto_class=auto_class), device)
    raise ModelError(
        f"{spec.model} is a {architecture}, which rexgot cannot run; use a seq2seq, chat or entailment model, "
        "such as flan-t5-base"
    )


def _chat_class(config: Any) -> str | None:
    """The class of transformers that loads a decoder-only model, which may also take images or sound."""
    from transformers.models.auto import modeling_auto

    text_only = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    multimodal = modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES
    writers = {*text_only.values(), *multimodal.values()}
    # BERT is in the mapping too, but is saved with a head that cannot write.
    saved_to_write = all(name in writers or name.endswith("ForCausalLM") for name in config.architectures or ())
    if config.is_encoder_decoder or not saved_to_write:
        return None
    if config.model_type in text_only:
        return "AutoModelForCausalLM"
    return "AutoModelForMultimodalLM" if config.model_type in multimodal else None
