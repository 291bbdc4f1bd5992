"""The ggml backend through Vulkan, on lavapipe. Each new shader takes seconds to compile, so CI runs only the first."""

import json

import pytest
from modules import GGML, module_settings
from tiny_packages import PACKAGES, cases, gaps


@pytest.fixture(scope="module")
def lavapipe():
    settings = module_settings("vulkan")
    (driver,) = (GGML / "vulkan/share/vulkan/icd.d").glob("lvp*.json")
    return settings | {
        "VK_DRIVER_FILES": str(driver),
        "GGML_VK_VISIBLE_DEVICES": "0",  # ggml passes over devices that are CPUs
        "MESA_SHADER_CACHE_DIR": str(GGML / "shaders"),
    }


@pytest.mark.parametrize(
    ("name", "request_name"),
    [
        pytest.param("decision2-qwen3", "damaged-order", id="in-ci"),
        ("decision2-qwen35", "damaged-order"),
        ("d3-noncausal", "images-and-videos"),
        ("int4-asymmetric", "damaged-order"),
    ],
)
def test_answers_are_near_the_reference(decisor, lavapipe, name, request_name):
    request, wanted = cases(PACKAGES[name])[request_name]
    body = json.dumps(request | {"options": {"return_meta": True}})
    reply = decisor("ask", "-m", PACKAGES[name], "--device", "vulkan", "--request", "-", stdin=body, env=lavapipe)
    response = json.loads(reply.stdout)
    assert response["meta"]["device"] == "vulkan:0" and "llvmpipe" in response["meta"]["accelerator"]
    assert max(gaps(response, wanted)) <= 0.02


def test_without_a_driver_it_says_so(decisor, lavapipe):
    without = {"LD_LIBRARY_PATH": lavapipe["LD_LIBRARY_PATH"], "VK_DRIVER_FILES": "/nonexistent"}
    assert "driver" in decisor("inspect", "kai", "--device", "vulkan", env=without, status=1).stderr
