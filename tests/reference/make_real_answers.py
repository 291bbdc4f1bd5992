"""Records what Transformers gives in FP32 for some of the sample requests, on a downloaded stock model.

Run it from tests/ as `python -m reference.make_real_answers "$(decisor pull HuggingFaceTB/SmolLM2-135M-Instruct)"`.
"""

import argparse
from pathlib import Path

from .make_models import expected_entry, write_line_per_member
from .runner import load_runner
from .sample_requests import REQUESTS

LONGEST_REQUEST = 1000  # in tokens, to keep the test quick


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    runner = load_runner(parser.parse_args().folder)
    entries = {title: expected_entry(runner.answer(request)) for title, request in REQUESTS.items()}
    kept = {title: entry for title, entry in entries.items() if entry["input_tokens"] <= LONGEST_REQUEST}
    write_line_per_member(Path(__file__).resolve().parents[1] / "models" / "smollm2-135m.expected.json", kept)


if __name__ == "__main__":
    main()
