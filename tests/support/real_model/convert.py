"""SmolLM2's published weights as the 8-bit GGUF file that llama.cpp loads."""

import json
import math
import struct

import gguf
import numpy as np

_SIZES = {
    "num_hidden_layers": gguf.GGUFWriter.add_block_count,
    "max_position_embeddings": gguf.GGUFWriter.add_context_length,
    "hidden_size": gguf.GGUFWriter.add_embedding_length,
    "intermediate_size": gguf.GGUFWriter.add_feed_forward_length,
    "num_attention_heads": gguf.GGUFWriter.add_head_count,
    "num_key_value_heads": gguf.GGUFWriter.add_head_count_kv,
    "rope_theta": gguf.GGUFWriter.add_rope_freq_base,
    "rms_norm_eps": gguf.GGUFWriter.add_layer_norm_rms_eps,
}


def convert(source, target):
    config = json.loads((source / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, arch="llama")
    for key, add in _SIZES.items():
        add(writer, config[key])
    writer.add_rope_dimension_count(head_size)
    _add_vocabulary(writer, source)

    renamed = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors(source / "model.safetensors"):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[_rotary_order(len(weights), head_size)]
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim > 1 else "F32"]
        new_name = renamed[name.removesuffix(".weight")] + ".weight"
        writer.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _tensors(path):
    """Each tensor as float32. numpy has no bfloat16, which is the upper half of a float32."""
    with path.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            assert entry["dtype"] == "BF16", entry
            file.seek(8 + header_size + entry["data_offsets"][0])
            halves = np.zeros((math.prod(entry["shape"]), 2), "<u2")
            halves[:, 1] = np.fromfile(file, "<u2", len(halves))
            yield name, halves.view("<f4").reshape(entry["shape"])


def _rotary_order(rows, head_size):
    """The weights rotate a head's row i with row i + half; llama.cpp rotates neighbours."""
    half = head_size // 2
    return [
        head + row + offset
        for head in range(0, rows, head_size)
        for row in range(half)
        for offset in (0, half)
    ]
