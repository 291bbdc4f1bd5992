"""Kai's token rows and the answer arithmetic, against what the authors' runtime recorded. No weights are needed."""

import json
import lzma
import shutil
import subprocess

import pytest
from helpers import ATTENTION, rows
from reference.json_files import read_json
from reference.manifest import seal
from support import BUILD


@pytest.fixture(scope="module")
def kai(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kai")
    source = data / "configs" / "Decision-2.0-Kai-0.6B"
    (folder / "backbone").mkdir()
    for name in ("config.json", "tokenizer_config.json", "backbone/config.json"):
        shutil.copyfile(source / name, folder / name)
    shutil.copyfile(ATTENTION / "decision_config.json", folder / "decision_config.json")
    (folder / "tokenizer.json").write_bytes(lzma.decompress((data / "tokenizers/kai.tokenizer.json.xz").read_bytes()))
    seal(folder)
    return folder


@pytest.fixture(scope="module")
def golden(data):
    return read_json(data / "golden" / "decision2.json")


@pytest.fixture(scope="module")
def recorded(data):
    return [json.loads(line) for line in (data / "golden" / "recorded-kai.jsonl").read_bytes().splitlines()]


def test_ids_and_positions(decisor, kai, golden, recorded):
    cases = [case for record in golden["records"] if "Kai" in record["model"] for case in record["cases"]]
    pairs = [(golden["requests"][name], wanted) for name, wanted in golden["derived_kai_rows"]["rows"].items()]
    pairs += [(golden["requests"][case["request"]], case["rows"]) for case in cases if "rows" in case]
    pairs += [(record["request"], record["tokens"]) for record in recorded if record.get("tokens")]
    assert sum(len(wanted) for _, wanted in pairs) >= 21
    for request, wanted in pairs:
        assert rows(decisor, kai, request) == {
            name: {"ids": row["ids"], "read_at": [*row["option_pos"], row["answer_pos"]]}
            for name, row in wanted.items()
        }


def test_usage(decisor, kai, golden, recorded):
    cases = [case for record in golden["records"] if "Kai" in record["model"] for case in record["cases"]]
    pairs = [(golden["requests"][case["request"]], case["usage"]["input_tokens"]) for case in cases if "usage" in case]
    pairs += [(record["request"], record["input_tokens"]) for record in recorded if record.get("input_tokens")]
    pairs = [(request, tokens) for request, tokens in pairs if "state" in request]
    assert len(pairs) >= 9
    for request, tokens in pairs:
        assert sum(len(row["ids"]) for row in rows(decisor, kai, request).values()) == tokens


def test_scores_and_confidences_to_the_last_bit(golden):
    answers = [
        answer for record in golden["records"] for case in record["cases"] for answer in case["answers"].values()
    ]
    answers = [answer for answer in answers if "probabilities" in answer]
    assert len(answers) >= 60
    for answer in answers:
        command = [BUILD / "tests" / "answer_arithmetic", *map(float.hex, answer["probabilities"].values())]
        score, confidence = map(float.fromhex, subprocess.check_output(command, text=True).split())
        assert confidence == answer["confidence"]
        assert answer["type"] == "choice" or score == answer["score"]
