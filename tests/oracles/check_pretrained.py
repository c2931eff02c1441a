"""Compares published models in dptlua and in PyTorch: their logits on the same tensors, and their
accuracy on labelled photos, where each side does its own decoding and preprocessing.

    python3 tests/oracles/check_pretrained.py ./dptlua LABELS.txt [NAME...]

It needs torch, transformers, timm and Pillow, and downloads the models. Each line of LABELS.txt has
a photo's path and its ImageNet class from 0.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

MODELS = ["timm/resnet18.a1_in1k", "google/vit-base-patch16-224"]
LOGIT_TOLERANCE, ACCURACY_TOLERANCE = 1e-3, 0.015
BATCH = 8

LOGITS = """
local name, folder = table.unpack(arg)
local dpt = require "dptlua"
dpt.io.save(folder .. "/y.npy", dpt.predict(dpt.load(name), dpt.io.load(folder .. "/x.npy")))
"""


def open_peer(name: str):
    """The model as a function of a batch, and the preprocessing of one picture."""
    if name.startswith("timm/"):
        model = timm.create_model("hf_hub:" + name, pretrained=True).eval()
        return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model = transformers.ViTForImageClassification.from_pretrained(name).eval()
    processor = transformers.ViTImageProcessor.from_pretrained(name)
    return lambda x: model(x).logits, lambda image: processor(image, return_tensors="pt").pixel_values[0]


def check(dptlua: str, labels: Path, name: str) -> bool:
    rows = [line.rsplit(maxsplit=1) for line in labels.read_text().splitlines()]
    model, prepare = open_peer(name)
    x = torch.stack([prepare(Image.open(labels.parent / path).convert("RGB")) for path, _ in rows])
    with torch.no_grad():
        logits = torch.cat([model(batch) for batch in x.split(BATCH)]).numpy()
    theirs = np.mean(logits.argmax(1) == [int(label) for _, label in rows])

    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), x[:BATCH].permute(0, 2, 3, 1).contiguous().numpy())
        Path(folder, "logits.lua").write_text(LOGITS)
        subprocess.run([dptlua, Path(folder, "logits.lua"), "hf:" + name, folder], check=True)
        error = np.abs(np.load(Path(folder, "y.npy")) - logits[:BATCH]).max()
    printed = subprocess.check_output([dptlua, "eval", "hf:" + name, "--data", labels, "--quiet"])
    ours = json.loads(printed.splitlines()[-1])["accuracy"]
    print(f"{name}: logits within {error:.1e}; accuracy {ours:.1%}, and PyTorch's {theirs:.1%}")
    return error <= LOGIT_TOLERANCE and abs(ours - theirs) <= ACCURACY_TOLERANCE + 1e-9


if __name__ == "__main__":
    dptlua, labels, *names = sys.argv[1:]
    sys.exit(not all([check(dptlua, Path(labels), name) for name in names or MODELS]))
