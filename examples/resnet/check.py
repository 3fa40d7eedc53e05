#!/usr/bin/env python3
"""Compares the example's logits with those of the same network in PyTorch, in float64.

examples/resnet/check.py target/release/examples/resnet resnet/model.safetensors cat.jpg cpu wgpu

It needs torch, safetensors and Pillow.
"""

import json
import subprocess
import sys
import tempfile

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch.nn import functional

# Weights and activations are float16 there.
TOLERANCE = 0.05


def reference(weights: dict[str, torch.Tensor], pixels: torch.Tensor) -> torch.Tensor:
    def layer(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        w = weights[f"{conv}.weight"]
        parts = (weights[f"{norm}.{x}"] for x in ("running_mean", "running_var", "weight", "bias"))
        mean, variance, scale, bias = parts
        convolved = functional.conv2d(x, w, None, stride, w.shape[-1] // 2)
        return functional.batch_norm(convolved, mean, variance, scale, bias)

    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    x = ((pixels / 255 - mean) / deviation).permute(2, 0, 1)[None]
    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        inner = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride == 2:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + layer(inner, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    return weights["fc.weight"] @ x.mean((0, 2, 3)) + weights["fc.bias"]


def main() -> None:
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    program, model, path, *backends = sys.argv[1:]
    image = ImageOps.fit(Image.open(path).convert("RGB"), (224, 224))
    weights = {name: weight.double() for name, weight in load_file(model).items()}
    expected = reference(weights, torch.from_numpy(np.array(image, "float64"))).numpy()
    worst = []
    # Both get the very same pixels.
    with tempfile.TemporaryDirectory() as work:
        image.save(square := f"{work}/square.png")
        for backend in backends:
            command = [program, model, square, "--logits", f"--backend={backend}"]
            logits = np.array(json.loads(subprocess.check_output(command)))
            worst.append(np.abs(logits - expected).max())
            print(f"{backend}: off by {worst[-1]:.4f} at most;", end=" ")
            print(f"class {logits.argmax()}, and PyTorch has {expected.argmax()}")
    sys.exit(0 if np.max(worst) < TOLERANCE else "the logits differ")


if __name__ == "__main__":
    main()
