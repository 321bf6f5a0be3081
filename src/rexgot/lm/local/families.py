"""Telling which engine a checkpoint needs."""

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
    if not config.is_encoder_decoder and architecture.endswith(("ForCausalLM", "LMHeadModel")):
        from rexgot.lm.local.causal import CausalEngine

        return CausalEngine(spec, checkpoint, device)
    raise ModelError(
        f"{spec.model} is a {architecture}, which rexgot cannot run; use a seq2seq, chat or entailment model, "
        "such as flan-t5-base"
    )
