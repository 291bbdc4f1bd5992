"""A package from `decisor quantize` gives the same probabilities in Transformers with the compressed-tensors library.

That needs PyTorch, which is too large for `make conformance` to install: see quantize-requirements.txt.
"""

import json

import pytest
from support import MODELS, MODELS3, REQUESTS, REQUESTS3, probabilities

MISSING = "needs PyTorch and compressed-tensors: pip install -r tests/conformance/quantize-requirements.txt"
pytest.importorskip("torch", reason=MISSING)
compressed_tensors = pytest.importorskip("compressed_tensors", reason=MISSING)

from reference.decision3 import Decision3Runner  # noqa: E402
from reference.runner import load_runner  # noqa: E402

SOURCES = [
    *(MODELS / name for name in ("stock-llama", "stock-qwen3", "stock-qwen35", "decision2-qwen3", "decision2-qwen35")),
    *(MODELS3 / name for name in ("d3-noncausal", "d3-bidir", "stock-vision")),
]


@pytest.fixture(autouse=True)
def decode_in_fp32(monkeypatch):
    """Transformers ignores `dtype` for a quantized checkpoint's renamed tensors, and would decode those to BF16."""
    compressor = compressed_tensors.ModelCompressor
    decompress = compressor.decompress_model
    monkeypatch.setattr(compressor, "decompress_model", lambda self, model: decompress(self, model.float()))


@pytest.mark.parametrize("method", ["awq", "rtn"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_the_library_gives_the_same_probabilities(decisor, tmp_path, source, method):
    new = tmp_path / "new"
    decisor("quantize", source, "-o", new, "--method", method)
    requests = [REQUESTS["damaged-order"]]
    if source.parent == MODELS3:
        runner = Decision3Runner(new)
        requests.append(next(request for request in REQUESTS3.values() if request.get("images")))
    else:
        runner = load_runner(new)
    for request in requests:
        result = decisor("ask", "-m", new, "--precision", "f32", "--request", "-", stdin=json.dumps(request))
        answers = json.loads(result.stdout)["answers"]
        for name, expected in runner.answer(request).probabilities.items():
            assert probabilities(answers[name]) == pytest.approx(expected, abs=1e-4)
