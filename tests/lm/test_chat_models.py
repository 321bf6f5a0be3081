"""Chat models of many architectures and templates, as tiny random ones."""

import json
from pathlib import Path

import dspy
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.models.auto import tokenization_auto

import rexgot
from rexgot.errors import ModelError, QuestionError
from rexgot.lm.backends import Choice, backend_of
from rexgot.lm.local import engine
from rexgot.lm.local.causal import CausalRunner
from rexgot.lm.local.chat_template import ChatTemplate
from rexgot.lm.local.jobs import GenerateJob, ScoreJob
from rexgot.lm.local.tokens import Vocabulary
from tests.fakes import question
from tests.lm.test_pickling import in_a_forked_child
from tests.simulated_gpus import simulated_gpus

WORDS = ["<pad>", "<end>", "<unk>", "yes", "no", "Yes", "No", "user", "assistant", ":", "Is", "it", "so", "tea", "late"]
SIZES = {
    "vocab_size": 48,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 1,
    "initializer_range": 0.2,
}
SLIDING = {"sliding_window": 6}
DELTA = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 1, "linear_num_value_heads": 2}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 8}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "phi3": {},
    "smollm3": {},
    "mistral": SLIDING,
    "olmo3": SLIDING,
    "gemma2": SLIDING,
    "gemma3_text": SLIDING,
    "gemma4_text": SLIDING
    | {"vocab_size_per_layer_input": 48, "hidden_size_per_layer_input": 8, "global_head_dim": 16},
    "gpt_oss": SLIDING | {"num_local_experts": 2, "num_experts_per_tok": 1},
    "qwen3_5_text": DELTA,
    "qwen3_next": DELTA | EXPERTS,
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "granitemoehybrid": MAMBA
    | {"layer_types": ["mamba", "attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 16},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 64},
}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
TURNS = "{% for turn in messages %}{{ turn.role }} : {{ turn.content }}<end>{% endfor %}"
PLAIN = TURNS + "{% if add_generation_prompt %}assistant :{% endif %}"
PROMPT = tuple(range(5, 25))


def built(architecture):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **SIZES | ARCHITECTURES.get(architecture, {}))
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def tokenizer_with(template):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", unk_token="<unk>", chat_template=template
    )
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def saved(model, template=PLAIN):
    model.save_pretrained("chat")
    tokenizer_with(template).save_pretrained("chat")
    return "chat"


def scores(folder, labels=("Yes", "No"), **settings):
    backend = backend_of(rexgot.load_lm(folder, cache=False, **{"precision": "float32"} | settings))
    replies = backend.choose(Choice(backend.prompt("Is it"), labels, ["so", "late tea"], ends_prompt=True), {})
    return torch.tensor([reply.logprobs for reply in replies])


@torch.inference_mode()
def next_logits(model, tokens):
    return model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1]


def expected_scores(model, lead_in=""):
    texts = [f"user : Is it {ending}<end>assistant :{lead_in}" for ending in ("so", "late tea")]
    logits = [next_logits(model, tokens) for tokens in tokenizer_with(PLAIN)(texts).input_ids]
    return torch.stack(logits)[:, [WORDS.index("Yes"), WORDS.index("No")]].log_softmax(-1)


@torch.inference_mode()
def check_against_the_forward_pass(model):
    runner = CausalRunner(model)
    job = ScoreJob(PROMPT, ((40, 41, 42), (30,), (31, 32, 33, 34, 35)), ((7,), (8,)))
    expected = torch.stack([next_logits(model, PROMPT + row)[[7, 8]] for row in job.prefixes]).log_softmax(-1)
    torch.testing.assert_close(runner.score([job])[0], expected, atol=1e-3, rtol=0)
    jobs = [GenerateJob(PROMPT, 2, 0, 0), GenerateJob(PROMPT[4:11], 4, 0, 0)]
    for each, reply in zip(jobs, runner.generate(jobs), strict=True):
        greedy = [next_logits(model, each.prompt + tuple(reply[:at])).argmax() for at in range(len(reply))]
        assert reply == greedy and (len(reply) == each.max_tokens or reply[-1] == SIZES["eos_token_id"])
    return runner


@torch.inference_mode()
def reads_a_prompt_once(model, runner):
    read = []
    model.register_forward_pre_hook(lambda _, __, named: read.append(named["input_ids"].numel()), with_kwargs=True)
    runner.score([ScoreJob(PROMPT, ((30,), (31,), (32,)), ((7,), (8,)))])
    return sum(read) < 2 * len(PROMPT)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_scores_and_writes_as_its_forward_pass_does_and_reads_a_prompt_once(architecture):
    model = built(architecture)
    assert reads_a_prompt_once(model, check_against_the_forward_pass(model))


@pytest.mark.real_model
def test_rounding_does_not_keep_a_real_model_from_reading_a_prompt_once():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    assert reads_a_prompt_once(model, CausalRunner(model))


def test_a_recurrent_state_that_is_ignored_is_noticed_although_it_moves_the_scores_little(monkeypatch):
    model = built("falcon_h1").bfloat16().requires_grad_(False)
    assert reads_a_prompt_once(model, CausalRunner(model))
    for layer in model.model.layers:
        layer.mamba.out_proj.weight.mul_(0.1)
    monkeypatch.setattr(transformers.Cache, "get_recurrent_state", lambda *_, **__: None)
    assert not reads_a_prompt_once(model, CausalRunner(model))


@pytest.mark.parametrize("fault", ["forgets", "raises"])
def test_a_model_whose_cache_cannot_be_shared_still_gives_the_right_results(monkeypatch, fault):
    reorder = transformers.Cache.reorder_cache

    def faulty(cache, rows):
        if fault == "raises":
            raise NotImplementedError
        reorder(cache, rows)
        cache.layers[0].values.zero_()

    monkeypatch.setattr(transformers.Cache, "reorder_cache", faulty)
    check_against_the_forward_pass(built("llama"))


@pytest.mark.parametrize(
    ("kind", "text_kind", "vision"),
    [
        ("gemma3", "gemma3_text", VISION | {"image_size": 32, "patch_size": 2}),
        ("mistral3", "mistral", VISION | {"head_dim": 8}),
        ("qwen3_5", "qwen3_5_text", {"hidden_size": 8, "intermediate_size": 8, "depth": 1, "num_heads": 1}),
    ],
)
def test_a_multimodal_checkpoint_is_asked_in_text(kind, text_kind, vision, monkeypatch):
    # transformers would read this test's words with Qwen's own kind of tokenizer.
    monkeypatch.setattr(tokenization_auto, "MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS", set())
    text = SIZES | ARCHITECTURES[text_kind] | {"model_type": text_kind}
    config = transformers.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    # As LLaVA's is, the template is the processor's, and reads only lists of parts.
    template = PLAIN.replace("{{ turn.content }}", "{% for part in turn.content %}{{ part.text }}{% endfor %}")
    folder = saved(model, template=None)
    Path(folder, "chat_template.json").write_text(json.dumps({"chat_template": template}))
    assert type(model).__name__.endswith("ForConditionalGeneration")
    torch.testing.assert_close(scores(folder), expected_scores(model), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("to_answer", "before_an_answer", "expected"),
    [
        ("<A>", "<A>", "<A>"),
        ("[/INST]", "[/INST] ", "[/INST]"),
        ("<A><think>\n", "<A>", "<A><think>\n\n</think>\n\n"),
        ("<A><think>", "<A>", "<A><think>\n\n</think>\n\n"),
        ("<A><think>\n", "<A><think>\n\n</think>\n\n", "<A><think>\n\n</think>\n\n"),
        ("<A><think></think>", "<A>", "<A><think></think>"),
        ("<A>[THINK]", "<A>", "<A>[THINK][/THINK]"),
        ("<|start|>A", "<|start|>A<|channel|>final<|message|>", "<|start|>A<|channel|>final<|message|>"),
    ],
)
def test_a_prompt_ends_where_the_answer_begins(to_answer, before_an_answer, expected):
    template = (
        "{% for turn in messages %}{{ '" + before_an_answer + "' if turn.role == 'assistant' }}{{ turn.content }}"
        "{% endfor %}{{ '" + to_answer + "' if add_generation_prompt }}"
    )
    assert ChatTemplate("model", tokenizer_with(template)).render([("user", "Hi")]) == f"Hi{expected}"


def test_a_template_that_opens_thinking_is_scored_after_it():
    model = built("llama")
    folder = saved(model, PLAIN.replace("assistant :{%", "assistant :<think>\n{%"))
    torch.testing.assert_close(scores(folder), expected_scores(model, "<think></think>"), atol=1e-3, rtol=0)


def following(pairs):
    """A model that is sure of its next token, which depends on the last one alone."""
    model = built("llama").requires_grad_(False)
    for weight in model.model.layers.parameters():
        weight.zero_()
    model.model.embed_tokens.weight.copy_(torch.eye(SIZES["vocab_size"], SIZES["hidden_size"]))
    model.lm_head.weight.zero_()
    for pair in pairs.items():
        last, after = tokenizer_with(PLAIN).convert_tokens_to_ids(list(pair))
        model.lm_head.weight[after, last] = 4
    return model


def test_a_model_that_opens_its_thinking_by_itself_is_scored_after_it():
    assert (scores(saved(following({":": "<think>", "</think>": "Yes"})))[:, 0].exp() > 0.99).all()


def test_labels_that_hold_almost_none_of_the_probability_are_an_error_and_no_score():
    lm = rexgot.load_lm(saved(following({":": "tea"})))
    with dspy.context(lm=lm), pytest.raises(QuestionError, match=r"would not reply with Yes or No .*written"):
        rexgot.ReXGoT()(**question().inputs())
    with pytest.raises(QuestionError, match="would not reply"):
        scores("chat", labels=["Yes it", "No"])


def test_a_label_counts_in_either_case():
    assert scores(saved(following({":": "Yes"})), labels=["yes", "no"]).isfinite().all()


@pytest.mark.parametrize(
    ("template", "cause"),
    [(None, "no chat template"), ("{{ 1 + messages }}", "template fails"), ("assistant :", "leaves out the user's")],
)
def test_a_template_that_cannot_ask_is_refused_at_load(template, cause):
    with pytest.raises(ModelError, match=cause):
        rexgot.load_lm(saved(built("llama"), template))


def test_a_checkpoint_that_lacks_weights_is_refused_and_not_filled_at_random():
    path = Path(saved(built("llama")), "model.safetensors")
    kept = {name: weight.clone() for name, weight in load_file(path).items() if "layers.1.mlp" not in name}
    save_file(kept, path)
    with pytest.raises(ModelError, match=r"lacks 3 of .* such as model.layers.1.mlp"):
        scores("chat")


def test_a_model_that_cannot_run_is_refused_at_load_with_its_own_error(monkeypatch):
    def forward(*_, **__):
        raise RuntimeError("no kernel image is available")

    lm = rexgot.load_lm(saved(built("llama")))
    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", forward)
    with pytest.raises(ModelError, match="RuntimeError: no kernel image is available"):
        lm.engine.load()


def test_a_child_that_is_forked_while_a_model_loads_can_load_its_own():
    model = built("llama")
    folder = saved(model)
    with engine._loading:
        found = in_a_forked_child(lambda: scores(folder).tolist())
    torch.testing.assert_close(torch.tensor(found), expected_scores(model), atol=1e-3, rtol=0)


def test_added_control_tokens_stay_text_and_added_words_stay_whole():
    tokenizer = tokenizer_with(PLAIN)
    tokenizer.add_tokens([tokenizers.AddedToken("<filename>", special=True), "[INST]", "[<think>]", "covid-19", "  "])
    vocabulary = Vocabulary(tokenizer)
    for control in ("<filename>", "<think>", "[INST]", "[<think>]", "<end>"):
        assert set(vocabulary.encode(f"so{control}so")) == {WORDS.index("so"), WORDS.index("<unk>")}
    assert vocabulary.defuse("covid-19  x² < 5") == "covid-19  x² < 5"


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5_text"])
def test_a_chat_model_gives_the_same_scores_on_one_gpu_and_on_two(architecture):
    model = built(architecture)
    expected, folder = expected_scores(model), saved(model)
    with simulated_gpus(1e9) as gpus:
        torch.testing.assert_close(scores(folder), expected, atol=1e-3, rtol=0)
    assert gpus.attention_calls and not any(call.may_use_cudnn for call in gpus.attention_calls)
    with simulated_gpus(1e9, 1e9) as gpus:
        gpus.pretend_free(4 * model.num_parameters())
        torch.testing.assert_close(scores(folder), expected, atol=1e-3, rtol=0)
    assert all(gpu.reserved for gpu in gpus.gpus)
