"""Decision 3.0, and a stock model with a vision tower, against Transformers; and d3 packages that are refused."""

import functools
import json
import shutil

import pytest
from helpers import ISAS, NOUL, Copy, ask, assert_refused, rows, send, skip_unless_cpu_runs
from reference.json_files import read_json, write_json
from reference.manifest import MANIFEST, READOUT, hash_file
from serving import Server
from support import MODEL3_NAMES, MODELS3, REQUESTS3, expected, probabilities

NONCAUSAL, BIDIR = MODELS3 / "d3-noncausal", MODELS3 / "d3-bidir"
SETTINGS = "decision_config.json"
SHARD = "model-00001-of-00001.safetensors"
ORDER, BOTH = REQUESTS3["damaged-order"], REQUESTS3["images-and-videos"]


def assert_is_transformers(response, wanted):
    assert response["usage"] == {"input_tokens": wanted["input_tokens"], "output_tokens": 0}
    assert list(response["answers"]) == list(wanted["questions"])
    for name, question in wanted["questions"].items():
        assert probabilities(response["answers"][name]) == pytest.approx(question["probabilities"], abs=1e-4), name


@pytest.mark.parametrize("model", MODEL3_NAMES)
def test_ids_and_read_positions(decisor, model):
    for name, wanted in expected(model, MODELS3).items():
        assert rows(decisor, MODELS3 / model, REQUESTS3[name]) == {
            question: {"ids": row["ids"], "read_at": row["read_at"]} for question, row in wanted["questions"].items()
        }


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("model", MODEL3_NAMES)
def test_f32_and_usage(decisor, environment, model, isa):
    """One process answers all the requests, since loading FFmpeg takes longer than any of them."""
    skip_unless_cpu_runs(decisor, isa)
    flags = ["--precision", "f32", "--isa", isa, "--threads", 1, "--cache-mb", 0]
    with Server("-m", MODELS3 / model, *flags, env=environment) as server:
        for name, wanted in expected(model, MODELS3).items():
            assert_is_transformers(server.post(REQUESTS3[name]).json(), wanted)


@pytest.mark.parametrize("model", MODEL3_NAMES)
def test_both_orders_are_averaged(decisor, model):
    response = ask(decisor, MODELS3 / model, ORDER, "--precision", "f32", "--average-orders")
    assert_is_transformers(response, expected(model, MODELS3)["damaged-order"]["averaged"])


@pytest.mark.parametrize("precision", ["f32", "q8"])
@pytest.mark.parametrize("model", MODEL3_NAMES)
def test_output_is_byte_identical(decisor, model, precision):
    def output(request, *flags, threads=1):
        return send(
            decisor, "ask", MODELS3 / model, request, "--precision", precision, "--threads", threads, *flags
        ).stdout

    def answers(text):
        return json.loads(text, parse_float=str)["answers"]

    with_media = BOTH | {"images": BOTH["images"] + REQUESTS3["large-image"]["images"]}
    for request in (REQUESTS3["long-state"], with_media):
        wanted = output(request)
        assert output(request, threads=2) == wanted
        assert output(request, threads=5) == wanted
        assert output(request, "--no-share") == wanted

        questions = list(request["questions"].items())
        changes = [[("added", NOUL), *reversed(questions)], questions[1:2]]
        if MODELS3 / model == BIDIR:  # its temperature follows the count, and without media it lists the questions
            changes = [[questions[1], ("added", NOUL), questions[0]]] if request is with_media else []
        for changed in changes:
            found = answers(output(request | {"questions": dict(changed)}, "--cache-mb", 64))
            assert list(found) == [name for name, _ in changed]
            found.pop("added", None)
            assert found == {name: answers(wanted)[name] for name in found}


@pytest.mark.parametrize("kind", ["box", "track"])
def test_questions_about_places_are_refused_by_name(decisor, kind):
    request = BOTH | {"questions": {"where": {"type": kind, "instructions": "Where is the lamp?"}}}
    assert_refused(send(decisor, "ask", BIDIR, request, status=2), 'question "where"', kind)


@pytest.mark.parametrize("pad", ["<|image_pad|>", "<|video_pad|>"])
@pytest.mark.parametrize("model", [NONCAUSAL, BIDIR], ids=lambda model: model.name)
def test_a_raw_placeholder_is_refused_beside_media(decisor, model, pad):
    for change in ({"state": f"a {pad}"}, {"questions": {"q": NOUL | {"criteria": {"true": pad}}}}):
        result = send(decisor, "ask", model, REQUESTS3["one-image"] | change, "--raw-input", status=2)
        assert_refused(result, "literal image or video placeholder")


def test_inspect_shows_what_a_model_reads(decisor):
    facts = json.loads(decisor("inspect", BIDIR, "--json").stdout)
    manifest = read_json(BIDIR / MANIFEST)
    assert (facts["family"], facts["modalities"]) == ("decision3", ["text", "image", "video"])
    assert facts["model_sha256"] == manifest["identity"]["model_sha256"]
    assert facts["parameters"] == manifest["parameters"]["loaded"]
    shown = decisor("inspect", BIDIR).stdout
    assert "text, image, video" in shown and "2,048 tokens; 262,144 with options.long_context" in shown


def test_a_package_without_a_manifest_runs(decisor, tmp_path):
    model = Copy(NONCAUSAL, tmp_path)
    (model.folder / MANIFEST).unlink()
    response = ask(decisor, model.folder, ORDER, "--precision", "f32")
    assert_is_transformers(response, expected(NONCAUSAL.name, MODELS3)["damaged-order"])


@pytest.mark.parametrize(
    "name", [SHARD, READOUT, SETTINGS, "config.json", "tokenizer.json", "preprocessor_config.json"]
)
def test_a_changed_file_is_refused(decisor, tmp_path, name):
    path = Copy(NONCAUSAL, tmp_path).folder / name
    content = path.read_bytes()
    path.write_bytes(content.replace(b"\n", b" ", 1) if name.endswith(".json") and b"\n" in content else content + b" ")
    assert_refused(send(decisor, "ask", path.parent, ORDER, status=1), name, MANIFEST)


def change_member(model, name, member, fields):
    model.set_fields(name, {member: read_json(model.folder / name)[member] | fields})


def remove_tensor(model, tensor):
    header, data = model.read_weights(SHARD)
    model.write_weights(SHARD, {name.replace(tensor, "other"): entry for name, entry in header.items()}, data)


def reshape_readout(model):
    header, data = model.read_weights(READOUT)
    header["weight"]["shape"].reverse()
    model.write_weights(READOUT, header, data)


def setting(name, value):
    return name, lambda model: model.set_fields(SETTINGS, {name: value})


def member(cause, name, within, value):
    return cause, functools.partial(change_member, name=name, member=within, fields={cause: value})


IDS = read_json(NONCAUSAL / SETTINGS)["token_ids"]
DAMAGE = [
    setting("format_version", 2),
    setting("prompt", "d4"),
    setting("attention_mode", "sliding"),
    setting("pooling", "mean"),
    setting("prompt_layout", "header-v2"),
    setting("readout_dtype", "int8"),
    setting("temperature", 0),
    setting("temperature_by_questions", {"max_questions": [4, 2], "temperature": [1, 1, 1]}),
    setting("max_length", 3),
    setting("codes", ["A"] * 255),
    setting("token_ids", IDS[::-1]),
    member("model_sha256", MANIFEST, "identity", "0" * 64),
    member("vision", MANIFEST, "parameters", 1),
    member("deepstack_visual_indexes", "config.json", "vision_config", [1]),
    member("patch_size", "config.json", "vision_config", 14),
    member("layer_types", "config.json", "text_config", ["full_attention"]),
    *(
        (field, lambda model, field=field: model.set_fields("config.json", {field: 5}))
        for field in ("image_token_id", "video_token_id", "vision_start_token_id", "vision_end_token_id")
    ),
    ("image_mean", lambda model: model.set_fields("preprocessor_config.json", {"image_mean": [0.4, 0.5, 0.5]})),
    ("merger.norm.bias", lambda model: remove_tensor(model, "merger.norm.bias")),
    (READOUT, reshape_readout),
    (SHARD, lambda model: (model.folder / SHARD).unlink()),
]


@pytest.mark.parametrize(("cause", "damage"), DAMAGE, ids=[cause for cause, _ in DAMAGE])
def test_a_damaged_package_is_refused_by_name(decisor, tmp_path_factory, cause, damage):
    model = Copy(NONCAUSAL, tmp_path_factory.mktemp("copy"))  # a folder whose name cannot pass for the cause
    damage(model)
    assert_refused(send(decisor, "ask", model.folder, ORDER, status=1), cause)


# d3-edge's files, and the identity that its authors publish.
EDGE_IDENTITY = "6e00d04abbdbdf6d35c9e12065769d9edaacc3bfe9404583891797718d239dc8"
EDGE_FILES = {
    "chat_template.jinja": "273d8e0e683b885071fb17e08d71e5f2a5ddfb5309756181681de4f5a1822d80",
    SHARD: "91bb8618450a7f628f1432bbced76bc19ee7346c93d191a228fdd33c25a57a9d",
    READOUT: "de33d5dc795bbd77168e40bfadc340cca9b9f163b88744c10e1a788f4e166d3d",
    "tokenizer.json": "5f9e4d4901a92b997e463c1f46055088b6cca5ca61a6522d1b9f64c4bb81cb42",
    "tokenizer_config.json": "49e2b6e395f959f077f1e992b338919c0d4a9732fc6e613995e06557f843500c",
}


def test_the_identity_of_d3_edge(decisor, data, tmp_path):
    """With only the published settings at hand, loading gets past the identity and stops at the missing tokenizer."""
    for name in ("config.json", SETTINGS):
        shutil.copyfile(data / "configs" / f"d3-edge.{name}", tmp_path / name)
    for name in ("preprocessor_config.json", "video_preprocessor_config.json"):
        shutil.copyfile(data / "configs" / f"d3.{name}", tmp_path / name)
    files = EDGE_FILES | {path.name: hash_file(path) for path in tmp_path.iterdir()}
    manifest = {"schema": "d3-package-manifest/1", "model_name": "d3-edge", "files_sha256": files}
    for identity, cause in ((EDGE_IDENTITY, "tokenizer"), (EDGE_IDENTITY[::-1], "model_sha256")):
        write_json(tmp_path / MANIFEST, manifest | {"identity": {"model_sha256": identity}})
        assert_refused(send(decisor, "tokens", tmp_path, ORDER, status=1), cause)


@pytest.mark.parametrize("sign", ["architectures", "auto_map", "readout"])
def test_a_package_without_its_settings_is_no_stock_model(decisor, tmp_path, sign):
    model = Copy(NONCAUSAL, tmp_path)
    for name in (MANIFEST, "decision_config.json", *(["readout.safetensors"] if sign != "readout" else [])):
        (model.folder / name).unlink()
    if sign != "architectures":
        model.set_fields("config.json", {"architectures": ["Qwen3_5ForConditionalGeneration"]})
    if sign == "auto_map":
        model.set_fields("config.json", {"auto_map": {"AutoModel": "modeling_d3.D3Model"}})
    assert_refused(send(decisor, "ask", model.folder, ORDER, status=1), "decision_config.json is missing")
