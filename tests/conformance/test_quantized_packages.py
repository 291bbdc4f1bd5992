"""A package from `decisor quantize` gives the same probabilities in Transformers with the compressed-tensors library.

PyTorch is too large to install for this, so the library's answers are recorded, with a hash of the files that it read.
"""

import json

import pytest
from reference.json_files import read_json
from reference.quantized import METHODS, RECORDED, SOURCES, folder_digest, quantize_arguments, requests_for
from support import probabilities

UNSEEN = "the library has not read this package; if it was meant to change, run reference/make_quantized_answers.py"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_the_library_gives_the_same_probabilities(decisor, tmp_path, source, method):
    new = tmp_path / "new"
    decisor(*quantize_arguments(source, method, new))
    recorded = read_json(RECORDED)[f"{source.name}-{method}"]
    assert folder_digest(new) == recorded["sha256"], UNSEEN
    for request, wanted in zip(requests_for(source), recorded["probabilities"], strict=True):
        result = decisor("ask", "-m", new, "--precision", "f32", "--request", "-", stdin=json.dumps(request))
        answers = json.loads(result.stdout)["answers"]
        for name, expected in wanted.items():
            assert probabilities(answers[name]) == pytest.approx(expected, abs=1e-4)
