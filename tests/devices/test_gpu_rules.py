"""Every graph, held to what CUDA, Metal and Vulkan take. simulated_gpu.c states their rules."""

import collections
import json
import statistics
import sys
from dataclasses import replace

import pytest
from modules import preloading
from serving import Server
from support import MODEL3_NAMES, MODEL_NAMES, MODELS3, REQUESTS, REQUESTS3, ROOT, probabilities
from tiny_packages import PACKAGES, cases, gaps

sys.path.insert(0, str(ROOT / "bench"))
import shapes
from gpu_check.packages import write
from reference.configs import TowerShape, vision_language_config, with_layers

GPUS = {"cuda": "CUDA", "metal": "MTL", "vulkan": "Vulkan"}
ORDER = REQUESTS["damaged-order"]


@pytest.fixture(scope="module")
def serve(env, tmp_path_factory):
    settings = env | preloading("simulated_gpu.c", tmp_path_factory.mktemp("gpu"))

    def start(package, gpu, *flags, log=""):
        simulation = {"SIMULATED_GPU": GPUS[gpu], "GPU_LOG": str(log)}
        return Server("-m", package, "--device", gpu, "--threads", 1, *flags, env=settings | simulation)

    return start


def again(request):
    """With the same state, so that its saved prefix is used."""
    return request | {"questions": {"again": {"type": "noul", "instructions": "Again?"}}}


# At f32 a format's weights are widened first, so its graph is that of the package that it was made from.
@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, "auto") for name in PACKAGES] + [(name, "f32") for name in MODEL_NAMES + MODEL3_NAMES],
)
@pytest.mark.parametrize("gpu", GPUS)
def test_every_tiny_package_runs(serve, name, gpu, precision):
    """A graph saves a prefix, loads one, or both; the load check's does neither."""
    package = PACKAGES[name]
    request, wanted = cases(package)["images-and-videos" if package.parent == MODELS3 else "damaged-order"]
    with serve(package, gpu, "--precision", precision) as server:
        found = gaps(server.post(request).json(), wanted)
        assert server.post(again(request)).status == 200
        assert server.post(again(request) | {"state": json.dumps(request["state"]) * 2}).status == 200
        (card,) = server.get("/v1/models").json()["data"]
    assert card["device"] == f"{gpu}:0"
    if precision == "f32":
        assert card["dtype"] == ("tf32" if gpu == "cuda" else "f16") and statistics.mean(found) <= 0.01


def thin(package):
    """The published heads, which decide what a GPU takes, in a model that is quick to run."""
    small = {"vocab_size": 2048, "hidden_size": 128, "intermediate_size": 128}
    if package == "kai":
        kai = shapes.PACKAGES["kai"]
        return replace(
            kai, backbone=kai.backbone | small | {"num_hidden_layers": 4, "layer_types": ["full_attention"] * 4}
        )
    text = with_layers(shapes.SMALL_QWEN35 | small, "DDDA")
    if package == "eos":
        return replace(shapes.PACKAGES["eos"], backbone=text)
    wide = text | {"linear_num_value_heads": 48, "num_attention_heads": 24, "num_key_value_heads": 4}
    tower = TowerShape(depth=1, hidden_size=144 if package == "27b" else 128, intermediate_size=128, num_heads=2)
    return replace(shapes.PACKAGES["d3-edge"], config=vision_language_config(wide if package == "27b" else text, tower))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    for name in ("kai", "eos", "d3", "27b"):
        write(thin(name), folder / name)
    return folder


@pytest.mark.parametrize("name", ["kai", "eos", "d3", "27b"])
def test_the_published_head_sizes_run(serve, env, published, name):
    request = ORDER if name in ("kai", "eos") else again(REQUESTS3["images-and-videos"]) | {"videos": []}
    with Server("-m", published / name, "--precision", "f32", env=env) as cpu:
        wanted = {key: probabilities(answer) for key, answer in cpu.post(request).json()["answers"].items()}
    for gpu in GPUS:
        with serve(published / name, gpu) as server:
            assert statistics.mean(gaps(server.post(request).json(), wanted)) <= 0.01


@pytest.mark.parametrize(("name", "launches"), [("kai", 91), ("eos", 150)])
def test_a_default_pass_is_one_upload_one_known_graph_and_one_download(serve, published, tmp_path, name, launches):
    """Whether it saves a prefix or loads one, and for lengths that are alike. The models have four layers."""
    log = tmp_path / "log"
    question = {"q": {"type": "noul", "instructions": "Late?"}}
    with serve(published / name, "cuda", log=log) as server:
        for index, word in enumerate(["the", "of", "and", "to", "is", "in"]):
            if index == 3:
                log.write_text("")
            request = {"state": f"{word} " + "a " * (130 + index % 3), "questions": question}
            assert server.post(request).status == 200
            reply = server.post(again(request) | {"options": {"return_meta": True}}).json()
            assert reply["meta"]["x_computed_tokens"] < reply["usage"]["input_tokens"] - 100
    events = collections.defaultdict(list)
    for event, figure in map(str.split, log.read_text().splitlines()):
        events[event].append(int(figure))
    assert {event: len(figures) for event, figures in events.items()} == {"upload": 6, "launches": 6, "download": 6}
    assert max(events["launches"]) <= launches
    assert max(events["download"]) == 3 * 128 * 4  # two options and the row's end
