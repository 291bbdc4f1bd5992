"""Calibrates a model on samples of the *-train sets in DECISOR_DATA, and scores it on samples of the *-test sets."""

import argparse
import json
import random
import sys
from pathlib import Path

import checkout
import program

FIGURES = ("questions", "accuracy", "log_loss", "calibration_error")


def sample_write(folder: Path, split: str, sets: list[str], rows: int, path: Path) -> None:
    """One question of each row, so that no set outweighs the others."""
    generator = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for name in sets:
            lines = (folder / f"{name}-{split}.jsonl").read_text(encoding="utf-8").strip().split("\n")
            for row in map(json.loads, generator.sample(lines, min(rows, len(lines)))):
                question = generator.choice(sorted(row["labels"]))
                print(json.dumps(row | {"questions": {question: row["questions"][question]}}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", required=True)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a folder for the samples, the fit and the reports"
    )
    parser.add_argument("-n", "--rows", type=int, default=30, help="of each set and split")
    parser.add_argument("--sets", nargs="+", default=["codah", "xcopa", "nlupp", "wellformed", "vader-reviews"])
    arguments = parser.parse_args()
    folder, work = checkout.find_data("requests"), arguments.output
    if folder is None:
        sys.exit("DECISOR_DATA names no folder that holds requests/")
    work.mkdir(parents=True, exist_ok=True)
    for split in ("train", "test"):
        sample_write(folder, split, arguments.sets, arguments.rows, work / f"{split}.jsonl")

    def decisor(*words: object) -> bytes:
        return program.output_of([str(word) for word in (checkout.BUILD / "decisor", *words, "-m", arguments.model)])

    fitted = work / "calibration.json"
    print(decisor("calibrate", work / "train.jsonl", "--offsets", "-o", fitted).decode(), flush=True)
    for name, flags in (("before", []), ("after", ["--calibration", fitted])):
        report = json.loads(decisor("eval", work / "test.jsonl", "--json", "--report", work / f"{name}.html", *flags))
        for group in ("choice", "noul", "score", "overall"):
            figures = (f"{key} {report[group][key]:.3g}" for key in FIGURES if group in report)
            print(f"{name:7}{group:8}", ", ".join(figures), flush=True)


if __name__ == "__main__":
    main()
