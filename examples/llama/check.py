#!/usr/bin/env python3
"""Compares the example's logits with those of `transformers`, for a model and for its Q8_0 form.

examples/llama/check.py target/release/examples/llama smol cpu wgpu

It needs torch, transformers and gguf. The model is a folder with no rotary scaling.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The three longest rivers in the world, and the seas that they flow into, are these. " * 5
STEPS = 16
# Activations are float16 here, and float32 there.
TOLERANCE = 0.25


def quantize(model: Any, path: Path) -> None:
    """Writes the model's matrices in Q8_0, and leaves it with the values that they then have."""
    config, kind = model.config, gguf.GGMLQuantizationType.Q8_0
    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(config.num_hidden_layers)
    file.add_context_length(config.max_position_embeddings)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        own, values = str(names.get_name(name, (".weight",))), weight.detach().numpy()
        if values.ndim == 1:
            file.add_tensor(own, values)
            continue
        blocks = gguf.quantize(values, kind)
        values[:] = gguf.dequantize(blocks, kind)
        if "attn_q" in own or "attn_k" in own:
            # GGUF keeps the two columns that turn together side by side.
            halves = blocks.reshape(-1, 2, config.head_dim // 2, blocks.shape[1])
            blocks = halves.swapaxes(1, 2).reshape(blocks.shape)
        file.add_tensor(own, blocks, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def agrees(command: list[str], model: Any, prompt: list[int]) -> bool:
    """The reference reads the tokens that the example chose."""
    lines = subprocess.check_output([*command, PROMPT, "--logits", f"--tokens={STEPS}"], text=True)
    logits = np.array([json.loads(line) for line in lines.splitlines()])
    chosen = logits.argmax(1)
    with torch.no_grad():
        everything = model(torch.tensor([[*prompt, *chosen[:-1]]])).logits[0]
    expected = everything[len(prompt) - 1 :].numpy()
    errors, same = np.abs(logits - expected), int((chosen == expected.argmax(1)).sum())
    print(f"{' '.join(command[1:3])}: off by {errors.mean():.4f} on average", end=" ")
    print(f"and {errors.max():.3f} at most; {same} of {len(chosen)} tokens are the same")
    return bool(errors.max() < TOLERANCE)


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    program, folder, *backends = sys.argv[1:]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = AutoTokenizer.from_pretrained(folder)(PROMPT).input_ids

    def all_agree(path: str) -> bool:
        flags = [[f"--backend={x}", f"--tokenizer={folder}/tokenizer.json"] for x in backends]
        verdicts = [agrees([program, path, *each], model, prompt) for each in flags]
        return all(verdicts)

    with tempfile.TemporaryDirectory() as work:
        is_right = all_agree(folder)
        quantize(model, Path(work) / "q8_0.gguf")
        sys.exit(0 if all_agree(f"{work}/q8_0.gguf") and is_right else "the logits differ")


if __name__ == "__main__":
    main()
