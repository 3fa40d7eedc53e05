"""The manual's examples, and the benchmark."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from test_frameworks import imported

ROOT = Path(__file__).parents[3]
EXAMPLES = [
    pytest.param(example, id=page.stem)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]


def test_the_examples_are_found():
    assert {"python", "tutorial"} <= {example.id for example in EXAMPLES}


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_examples_run(example):
    if "import torch" in example:
        imported("torch")
    exec(example, {})


def peers(folder, suite, text):
    imported("torch")
    (folder / "shapes.csv").write_text(text, "utf-8-sig")
    options = "--shapes shapes.csv --backend cpu --dtype float32 --output times.csv"
    command = [sys.executable, ROOT / "benches/peers.py", suite, *options.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("suite", "sizes", "labels"),
    [
        ("dense", "5,7,3", ["'=1"]),
        ("rows", "5,7,3", ["rms_norm", "layer_norm", "softmax", "top3"]),
        ("quantized", "5,7,256", ["'=1 g128", "'=1 g32"]),
        ("attention", "5,7,3", ["'=1"]),
        ("scaled", "16,128,256", ["'=1"]),
    ],
)
def test_the_benchmark_gives_a_row_for_each_provider(tmp_path, suite, sizes, labels):
    columns = "queries,keys,width" if suite == "attention" else "M,N,K"
    run = peers(tmp_path, suite, f"Class,{columns},a,heads\r\n=1,{sizes},column,2\r\n")
    assert run.returncode == 0, run.stderr
    header, *rows = (line.split(",") for line in (tmp_path / "times.csv").read_text().splitlines())
    assert header == ["suite", "class", "shape", "provider", "us"]
    assert [(row[1], row[3]) for row in rows] == [
        (x, y) for x in labels for y in ("warptile", "pytorch")
    ]


def test_the_benchmark_names_a_bad_line_before_it_writes(tmp_path):
    assert "line 3: the column 'n'" in peers(tmp_path, "dense", "m,n,k\n1,1,1\n1,x,1\n").stderr
    assert not (tmp_path / "times.csv").exists()
