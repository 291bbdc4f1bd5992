"""Token counts and checksums that were recorded from Eos and the d3 models. No weights are needed."""

import hashlib
import json
import lzma
import shutil
import struct
import zlib

import pytest
from helpers import RECURRENT, assert_refused, rows, send
from reference.json_files import read_json, write_json
from reference.manifest import seal

QUESTION_ID = 14162  # of "Question", in the vocabulary

# The recordings that Decisor's stricter request rules refuse, with the cause.
REFUSED = {
    "score-json-levels-0161": "level 0 must be",
    "empty-instr-0192": "needs instructions",
    "false-instr-0194": "instructions must be",
    "literal-image-pad-0197": "needs instructions",
    "state-null-edge-001": "state must be",
    "state-int-edge-007": "state must be",
}


@pytest.fixture(scope="module")
def packages(data, tmp_path_factory):
    """The published settings and tokenizer. d3-ultra's settings are d3-turbo's, with its layout."""
    configs = data / "configs"
    eos = configs / "Decision-2.0-Eos-0.8B"
    root = tmp_path_factory.mktemp("qwen35")
    (root / "tokenizer.json").write_bytes(lzma.decompress((data / "tokenizers/qwen35.tokenizer.json.xz").read_bytes()))
    for name in ("eos", "d3-edge", "d3-lite", "d3-turbo", "d3-ultra"):
        folder = root / name
        folder.mkdir()
        (folder / "tokenizer.json").symlink_to(root / "tokenizer.json")
        shutil.copyfile(eos / "tokenizer_config.json", folder / "tokenizer_config.json")
        if name == "eos":
            (folder / "backbone").mkdir()
            for file in ("config.json", "backbone/config.json"):
                shutil.copyfile(eos / file, folder / file)
            shutil.copyfile(RECURRENT / "decision_config.json", folder / "decision_config.json")
            seal(folder)
            continue
        source = name.replace("ultra", "turbo")
        layout = {"prompt_layout": "header-v1"} if name == "d3-ultra" else {}
        shutil.copyfile(configs / f"{source}.config.json", folder / "config.json")
        write_json(folder / "decision_config.json", read_json(configs / f"{source}.decision_config.json") | layout)
    return root


@pytest.fixture(scope="module")
def golden(data):
    return read_json(data / "golden" / "decision3.json")


def id_rows(decisor, folder, request):
    return [row["ids"] for row in rows(decisor, folder, request).values()]


def test_usage_of_eos(decisor, packages, data):
    golden = read_json(data / "golden" / "decision2.json")
    cases = [case for record in golden["records"] if "Eos" in record["model"] for case in record["cases"]]
    cases = [case for case in cases if case.get("usage", {}).get("input_tokens")]
    assert len(cases) == 5
    for case in cases:
        found = id_rows(decisor, packages / "eos", golden["requests"][case["request"]])
        assert sum(map(len, found)) == case["usage"]["input_tokens"]


@pytest.mark.parametrize(("model", "count"), [("d3-edge", 8), ("d3-lite", 7), ("d3-turbo", 2), ("d3-ultra", 1)])
def test_usage_of_d3(decisor, packages, golden, model, count):
    cases = [
        case for record in golden["recordings"] if record["model"] == f"vllm-sr/{model}" for case in record["cases"]
    ]
    usages = {case["request"]: case["usage"]["input_tokens"] for case in cases if case["usage"]}
    assert len(usages.keys() - REFUSED) == count
    for name, tokens in usages.items():
        request = golden["requests"][name]
        if name in REFUSED:
            assert_refused(send(decisor, "tokens", packages / model, request, status=2), REFUSED[name])
            continue
        found = id_rows(decisor, packages / model, request)
        repeated = (len(found) - 1) * state_tokens(found) if model in ("d3-turbo", "d3-ultra") else 0
        assert sum(map(len, found)) - repeated == tokens


def state_tokens(found):
    """Those ahead of the line breaks before "Question"."""
    return found[0].index(QUESTION_ID) - 1


def test_a_literal_placeholder_with_raw_input(decisor, packages, golden):
    name = "literal-image-pad-0197"
    cases = [case for record in golden["recordings"] for case in record["cases"]]
    (tokens,) = {case["usage"]["input_tokens"] for case in cases if case["request"] == name}
    question = {"type": "noul", "instructions": "Choose the best matching option."}  # the authors' default
    request = golden["requests"][name] | {"questions": {"q": question}}
    assert len(rows(decisor, packages / "d3-edge", request, "--raw-input")["q"]["ids"]) == tokens


def test_checksums_of_ultra(decisor, packages, golden):
    cases = golden["encodings"]["cases"]
    assert len(cases) == 5
    for case in cases:
        assert case["prompts"] == {
            name: {"tokens": len(row["ids"]), "ids_crc32": zlib.crc32(struct.pack(f"<{len(row['ids'])}I", *row["ids"]))}
            for name, row in rows(decisor, packages / "d3-ultra", case["request"]).items()
        }


@pytest.mark.parametrize("model", ["d3-edge", "d3-lite"])
def test_counts_and_checksums_of_a_third_engine(decisor, packages, data, model):
    records = map(json.loads, (data / "golden" / f"recorded-{model}.jsonl").read_bytes().splitlines())
    records = [record for record in records if record.get("token_ids_sha256")]
    assert len(records) == 7
    for record in records:
        (ids,) = id_rows(decisor, packages / model, record["request"])
        assert len(ids) == record["input_tokens"]
        assert hashlib.sha256(",".join(map(str, ids)).encode()).hexdigest() == record["token_ids_sha256"]
