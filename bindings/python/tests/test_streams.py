"""The CUDA paths against the mock driver, which runs no kernel but objects to a wrong order."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import need, run_script

MOCK = Path(__file__).parents[3] / "tests/driver/mock"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mock")
    library, sources = folder / "libcuda.so", map(str, MOCK.glob("*.cpp"))
    try:
        compiler = os.environ.get("CXX", "c++")
        subprocess.run(
            [compiler, "-std=c++17", "-shared", "-fPIC", "-o", library, *sources], check=True
        )
    except FileNotFoundError as why:
        need("emulator", why)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "WARPTILE_NVRTC": str(library),
        "WARPTILE_CACHE_DIR": "",
    }


@pytest.mark.parametrize(
    "scene",
    [
        "a_framework_s_arrays_only_launch_on_its_stream",
        "a_repeated_call_imports_nothing_and_any_change_is_seen",
        "a_call_with_a_workspace_repeats_only_in_the_same_one",
        "a_first_call_may_be_captured",
        "a_tensor_orders_the_two_streams",
        "a_graph_runs_on_the_current_stream",
        "arrays_with_no_stream_are_held_until_they_are_read",
        "an_export_has_its_consumer_wait",
        "other_backends_reach_the_card_through_the_host",
    ],
)
def test_on_the_mock_driver(environment, scene):
    run_script(f"import scenes; scenes.{scene}()", **environment)
