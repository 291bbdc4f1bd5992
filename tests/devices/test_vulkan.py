"""The ggml backend through Vulkan, on lavapipe. ggml's own back end is asked about every node before a graph runs."""

import statistics

import pytest
from modules import lavapipe_settings
from serving import Server
from support import MODELS3
from tiny_packages import PACKAGES, cases, gaps


@pytest.fixture(scope="module")
def lavapipe(env):
    return env | lavapipe_settings()


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("d3-causal", "auto"),  # both kinds of layer, and the vision tower
        pytest.param("decision2-qwen3", "auto", id="qwen3-beyond-ci"),
        pytest.param("decision2-qwen35", "f32", id="f32-beyond-ci"),
        pytest.param("int4-asymmetric", "auto", id="int4-beyond-ci"),
    ],
)
def test_answers_are_near_the_reference_with_and_without_a_saved_prefix(lavapipe, name, precision):
    package = PACKAGES[name]
    request, wanted = cases(package)["images-and-videos" if package.parent == MODELS3 else "damaged-order"]
    first = dict(list(request["questions"].items())[:1])
    with Server("-m", package, "--device", "vulkan", "--precision", precision, env=lavapipe) as server:
        alone = server.post(request | {"questions": first}).json()
        response = server.post(request | {"options": {"return_meta": True}}).json()
    assert response["meta"]["device"] == "vulkan:0" and "llvmpipe" in response["meta"]["accelerator"]
    assert list(alone["answers"]) == list(first)
    assert max(gaps(response, wanted)) <= 0.02 and statistics.mean(gaps(response, wanted)) <= 0.01


def test_without_a_driver_it_says_so(decisor, lavapipe):
    without = {"LD_LIBRARY_PATH": lavapipe["LD_LIBRARY_PATH"], "VK_DRIVER_FILES": "/nonexistent"}
    assert "driver" in decisor("inspect", "kai", "--device", "vulkan", env=without, status=1).stderr
