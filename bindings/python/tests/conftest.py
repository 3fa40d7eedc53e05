import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import warptile as wt


def need(tool, why):
    """Skips a test that lacks `tool`, unless WARPTILE_REQUIRE names that."""
    if tool in os.environ.get("WARPTILE_REQUIRE", "").split(","):
        pytest.fail(f"{tool} is required: {why}")
    pytest.skip(f"NOT RUN: {why}")


def opened(backend):
    try:
        return wt.Device(backend)
    except RuntimeError as why:
        need("lavapipe" if backend == "wgpu" else backend, why)


@pytest.fixture(params=["cpu", "wgpu", "cuda"])
def device(request):
    return opened(request.param)


@pytest.fixture
def noise():
    random = np.random.default_rng(int(os.environ.get("WARPTILE_SEED", "0")))
    return lambda *shape, dtype="float32": random.standard_normal(shape).astype(dtype)


def assert_close(result, expected, tolerance=1e-5):
    result, expected = np.asarray(result), np.asarray(expected)
    assert result.shape == expected.shape
    np.testing.assert_allclose(result.astype(complex), expected, tolerance, tolerance)


def run_script(text, **environment):
    """Runs `text` in a new interpreter, which must end well."""
    imports = "import capsules, ctypes, os, pytest, signal, sys, numpy as np, warptile as wt\n"
    command = [sys.executable, "-c", imports + textwrap.dedent(text)]
    subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | environment, check=True)
