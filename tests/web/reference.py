"""Writes a model for the page to load, and the cosines that `transformers` gives with it.

reference.py FOLDER [MODEL]

The model is a tiny BERT with seeded weights, unless the folder of a real one is given.
"""

import json
import shutil
import string
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer
from transformers import BertConfig, BertModel

MOST_TOKENS = 256
LONG = " ".join(f"Lap {lap} was quicker." for lap in range(100))
PASSAGES = [
    "A heron stood in the shallows.",
    "Crème brûlée, s'il vous plaît",
    "東京は晴れ 🌤",
    "Ёжик в тумане",
    "مرحبا بالعالم",
    '<img src="x" onerror="document.title = 1"> &amp; [SEP]',
    LONG,
    "?",
    *(f"{count} green bottles" for count in range(33)),
]
QUERIES = [*PASSAGES[:8], "a bird", "CREME BRULEE", "bottles that hang on a wall, " * 8]


def write_tiny_model(folder: Path) -> None:
    letters = string.ascii_lowercase + string.digits + "ежиквтуманرحبال"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"東京.,?<>", *letters]
    words += [f"##{letter}" for letter in letters] + ["green", "bottles"]
    vocabulary = {word: number for number, word in enumerate(words)}
    BertWordPieceTokenizer(vocabulary).save(str(folder / "tokenizer.json"))

    config = BertConfig()
    config.update({"vocab_size": len(words), "num_hidden_layers": 2})
    config.update({"hidden_size": 24, "intermediate_size": 32})
    torch.manual_seed(0)
    model = BertModel(config)
    # As initialized, biases are 0 and norms are 1, which would hide their absence.
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)


def cosines(folder: Path) -> list[list[float]]:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    model = BertModel.from_pretrained(folder, dtype=torch.float64)

    def embed(texts: list[str]) -> torch.Tensor:
        states = (model(torch.tensor([tokenizer.encode(text).ids]))[0] for text in texts)
        return torch.nn.functional.normalize(torch.cat([state.mean(1) for state in states]))

    return (embed(QUERIES) @ embed(PASSAGES).T).tolist()


def main(folder: Path, model: Path | None = None) -> None:
    if model:
        for name in ["config.json", "model.safetensors", "tokenizer.json"]:
            shutil.copy(model / name, folder)
    else:
        write_tiny_model(folder)
    save_file({"fc.weight": torch.zeros(2, 2)}, folder / "other.safetensors")
    expected = {"passages": PASSAGES, "queries": QUERIES, "cosines": cosines(folder)}
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
