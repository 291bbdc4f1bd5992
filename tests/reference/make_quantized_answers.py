"""Records what Transformers, with the `compressed-tensors` library, answers from the packages of `decisor quantize`.

Build the program, install reference/requirements.txt, and run it from tests/ as
`python -m reference.make_quantized_answers`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import torch
from compressed_tensors import ModelCompressor

from .decision3 import Decision3Runner, has_tower
from .json_files import JsonObject
from .make_models import write_line_per_member
from .quantized import METHODS, RECORDED, SOURCES, TESTS, folder_digest, quantize_arguments, requests_for
from .runner import load_runner


def record(program: Path, source: Path, method: str) -> JsonObject:
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch) / "new"
        subprocess.run([program, *quantize_arguments(source, method, new)], check=True)
        runner = Decision3Runner(new) if has_tower(new) else load_runner(new)
        answers = [runner.answer(request).probabilities for request in requests_for(source)]
        return {"sha256": folder_digest(new), "probabilities": answers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", type=Path, default=TESTS.parent / "build" / "decisor")
    program: Path = parser.parse_args().program
    torch.set_num_threads(1)  # the order of sums, and so the last digits, must not depend on the core count

    # Transformers ignores `dtype` for a quantized checkpoint's renamed tensors, and would decode those to BF16.
    decompress = ModelCompressor.decompress_model
    with mock.patch.object(ModelCompressor, "decompress_model", lambda self, model: decompress(self, model.float())):
        entries = {
            f"{source.name}-{method}": record(program, source, method) for source in SOURCES for method in METHODS
        }
    write_line_per_member(RECORDED, entries)


if __name__ == "__main__":
    main()
