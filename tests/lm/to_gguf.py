"""Convert SmolLM2 to llama.cpp's format, since conda-forge's build comes without the converter.

python tests/lm/to_gguf.py OUT.gguf
"""

import json
import sys

import gguf
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def paired(weight, heads):
    """transformers keeps the two halves of each rotary pair apart, and llama.cpp side by side."""
    return weight.view(heads, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def main(out):
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer, config = transformers.AutoTokenizer.from_pretrained(MODEL), model.config
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    kinds = [
        gguf.TokenType.CONTROL if at in tokenizer.added_tokens_decoder else gguf.TokenType.NORMAL
        for at in range(len(tokens))
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, weight in model.requires_grad_(False).named_parameters():
        if count := heads.get(name.split(".")[-2]):
            weight = paired(weight, count)
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight",)), (weight.half() if weight.ndim > 1 else weight).numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
