"""Images and videos over HTTP: every way to send them, every refusal, and the same bits however they travel."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from media_files import BAD_MEDIA, JPEG, MP4, PNG, SHORT_MP4, WEBP, base64_of, flat_png
from support import MODELS3, REQUESTS3, expected, probabilities
from wire import (
    ATTENTION,
    ATTENTION_ID,
    BATCH,
    DECISIONS,
    GZIP,
    META,
    MIB,
    NOUL,
    SYSTEMONE,
    ZSTD,
    answered,
    asking,
    digits,
    encode,
    is_sanitized,
    refused,
    zstd_frame,
)

NONCAUSAL, BIDIR = MODELS3 / "d3-noncausal", MODELS3 / "d3-bidir"
WITH_MEDIA = [request for request in REQUESTS3.values() if "images" in request or "videos" in request]
BOTH = REQUESTS3["images-and-videos"]
FILES = {"<a>": PNG, "<b>": JPEG, "<c>": SHORT_MP4, "<d>": MP4}  # those of BOTH
MULTIPART = {"Content-Type": "multipart/form-data; boundary=cut"}
IMAGE = {"type": "image", "data_base64": base64_of(PNG)}
VIDEO = {"type": "video", "format": "mp4", "data_base64": base64_of(MP4)}


@pytest.fixture(scope="module")
def server(serve):
    with serve("-m", NONCAUSAL, "-m", BIDIR, "-m", ATTENTION, "--precision", "f32", "--threads", 1) as running:
        yield running


def multipart(request, *files):
    parts = [(b"request", encode(request)), *files]
    head = b'--cut\r\nContent-Disposition: form-data; name="%b"; filename="blob"\r\nContent-Type: image/png\r\n\r\n'
    return b"".join(head % name + content + b"\r\n" for name, content in parts) + b"--cut--\r\n"


def as_assets(source):
    """BOTH, with its files ahead of its state. `source` says where the bytes of a reference are."""
    kinds = [{"type": "image"}] * 2 + [{"type": "video", "format": "mp4"}] * 2
    assets = {name: kind | source(name) for name, kind in zip(FILES, kinds, strict=True)}
    return {"state": [*FILES, BOTH["state"]], "questions": BOTH["questions"], "assets": assets}


INLINE = as_assets(lambda name: {"data_base64": base64_of(FILES[name])})
PARTS = multipart(as_assets(lambda name: {"part": name}), *((name.encode(), file) for name, file in FILES.items()))
FORMS = {
    "data URLs": (BOTH, {}),
    "bare base64": (BOTH | {"images": [base64_of(PNG), base64_of(JPEG)]}, {}),
    "files": (BOTH | {"images": None, "files": BOTH["images"]}, {}),
    "wrong labels": (BOTH | {"images": [f"DATA:Image/WebP;Base64,{base64_of(file)}" for file in (PNG, JPEG)]}, {}),
    "codecs": (BOTH | {"videos": [url.replace(";", ";codecs=vp9,opus;") for url in BOTH["videos"]]}, {}),
    "assets": (INLINE, {}),
    "multipart": (PARTS, MULTIPART),
    "multipart, quoted boundary": (b"hello\r\n" + PARTS, {"Content-Type": 'Multipart/Form-Data; a=b; boundary="cut"'}),
    "multipart, zstd": (zstd_frame(PARTS), MULTIPART | ZSTD),
    "multipart, gzip": (gzip.compress(PARTS), MULTIPART | GZIP),
}


def assert_is_transformers(response):
    wanted = expected(NONCAUSAL.name, MODELS3)["images-and-videos"]
    assert response["usage"]["input_tokens"] == wanted["input_tokens"]
    for name, question in wanted["questions"].items():
        assert probabilities(response["answers"][name]) == pytest.approx(question["probabilities"], abs=1e-4)


def refused_as_bad(reply, reason, **fields):
    return refused(reply, 400, "invalid_request", error_type="api_usage_error", reason=reason, **fields)


@pytest.mark.parametrize("path", [SYSTEMONE, DECISIONS])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gets_transformers_answer(server, path, form):
    body, headers = FORMS[form]
    assert_is_transformers(server.post(body, path, headers).json())


def test_batches_carry_media(server):
    assert_is_transformers(server.post({"requests": {"a": asking(), "b": INLINE}}, BATCH).json()["responses"]["b"])
    entry = INLINE | {"assets": None}
    states = server.post({"states": {"a": entry, "b": asking()}, "assets": INLINE["assets"]}).json()["states"]
    assert_is_transformers(states["a"])
    assert states["b"] == server.post(asking()).json()


def test_each_use_of_a_reference_is_an_image_and_the_longest_wins(server):
    assets = {"pic": IMAGE, "picture": {"type": "image", "data_base64": base64_of(WEBP)}}
    used = asking(state={"pic": ["a picture, a pic", "pic"]}, assets=assets, images=[base64_of(JPEG)])
    images = list(map(base64_of, (JPEG, WEBP, PNG, PNG)))
    spelled = asking(state={"pic": ["a [image 2], a [image 3]", "[image 4]"]}, images=images)
    assert answered(server, used) == answered(server, spelled)


def test_openais_body_carries_images(server):
    parts = [{"type": "input_image", "image_url": BOTH["images"][0]}, {"type": "input_text", "text": "A lamp."}]
    question = {"type": "predicate", "name": "q", "instructions": NOUL["instructions"]}
    response = server.post({"input": [{"role": "user", "content": parts}], "questions": [question]}, DECISIONS).json()
    wanted = answered(server, asking(state="A lamp.", images=BOTH["images"][:1]))
    assert response["answers"][0]["probability"] == wanted["answers"]["q"]["noul"]


@pytest.mark.parametrize("path", [SYSTEMONE, DECISIONS])
@pytest.mark.parametrize("name", BAD_MEDIA)
def test_bad_media_is_refused_with_its_index_and_cause(server, path, name):
    field, content, reason, cause = BAD_MEDIA[name]
    body = refused_as_bad(server.post(BOTH | {field: [*BOTH[field], base64_of(content)]}, path), reason, says=cause)
    assert body["error"]["message"].startswith(f"{field}[2]: ")


def test_bad_media_names_its_entry_and_asset(server):
    bad = asking(state="<a> <b>", assets={"<a>": IMAGE, "<b>": IMAGE | {"data_base64": base64_of(PNG[:-40])}})
    reply = server.post({"requests": {"good": BOTH, "bad": bad}}, BATCH)
    refused_as_bad(reply, "image_malformed", state="bad", says="assets[1]: ")


def test_files_over_the_limit(server):
    refused_as_bad(server.post(asking(images=[base64_of(PNG.ljust(64 * MIB + 1))])), "image_too_large")
    refused_as_bad(server.post(asking(videos=[base64_of(MP4.ljust(32_000_001))])), "video_too_large")


def test_paths_and_urls_are_never_opened(server, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    before = server.metric("requests_total", endpoint="/openapi.json")
    for place in (str(tmp_path / "a.png"), (tmp_path / "a.png").as_uri(), f"{server.url}/openapi.json"):
        refused_as_bad(server.post(asking(images=[place])), "image_format", says="never opened")
        refused_as_bad(server.post(asking(videos=[place])), "video_format", says="never opened")
        asset = {"type": "image", "url": place, "path": place}
        refused_as_bad(server.post(asking(assets={"lamp": asset})), "asset_malformed", says="never opened")
    assert server.metric("requests_total", endpoint="/openapi.json") == before


BAD_FIELDS = {
    "no list": ({"images": IMAGE["data_base64"]}, "image_malformed"),
    "no string": ({"videos": [1]}, "video_malformed"),
    "empty": ({"images": [""]}, "image_malformed"),
    "broken base64": ({"images": [IMAGE["data_base64"][:-1] + "!"]}, "image_malformed"),
    "white space": ({"images": ["iVBO\nRw0KGgo"]}, "image_malformed"),
    "unlisted type": ({"images": ["data:text/plain;base64," + IMAGE["data_base64"]]}, "image_format"),
    "unused asset": ({"assets": {"absent": IMAGE}}, "asset_unreferenced"),
    "blank reference": ({"assets": {" ": IMAGE}}, "asset_reference"),
    "long reference": ({"state": "a" * 1025, "assets": {"a" * 1025: IMAGE}}, "asset_reference"),
    "countless uses": ({"state": "a" * 2000, "assets": {"a": IMAGE}}, "asset_uses"),
    "sound": ({"assets": {"lamp": IMAGE | {"type": "audio"}}}, "asset_malformed"),
    "video without format": ({"state": ["v", ""], "assets": {"v": VIDEO | {"format": None}}}, "video_format"),
    "video inside text": ({"assets": {"lamp": VIDEO}}, "asset_reference"),
    "part without multipart": ({"assets": {"lamp": {"type": "image", "part": "a"}}}, "multipart_malformed"),
}


@pytest.mark.parametrize("name", BAD_FIELDS)
def test_bad_fields(server, name):
    fields, reason = BAD_FIELDS[name]
    refused_as_bad(server.post(asking() | fields), reason)


ONE_PART = asking(assets={"lamp": {"type": "image", "part": "a"}})
BAD_PARTS = {
    "plain JSON": encode(asking()),
    "cut": PARTS[:-20],
    "missing part": multipart(ONE_PART),
    "unclaimed part": multipart(ONE_PART, (b"a", PNG), (b"b", PNG)),
    "one name twice": multipart(ONE_PART, (b"a", PNG), (b"a", PNG)),
    "claimed twice": multipart(asking(assets=ONE_PART["assets"] | {"came": ONE_PART["assets"]["lamp"]}), (b"a", PNG)),
    "request not first": PARTS.replace(b'"request"', b'"other"'),
}


@pytest.mark.parametrize("name", BAD_PARTS)
def test_bad_multipart(server, name):
    refused_as_bad(server.post(BAD_PARTS[name], headers=MULTIPART), "multipart_malformed")


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        (NOUL | {"instructions": "Is <a> late?"}, "question_images_unsupported"),
        ({"type": "box", "instructions": "Where?"}, "box_unsupported"),
        ({"type": "track", "instructions": "Where?"}, "track_unsupported"),
    ],
)
def test_a_question_that_fails_alone(server, question, reason):
    request = INLINE | {"questions": INLINE["questions"] | {"bad": question}}
    refused(server.post(request), 422, "question_failed", question="bad", reason=reason)
    response = server.post(request, DECISIONS).json()
    assert response["answers"]["bad"]["reason"] == reason
    assert_is_transformers(response)


def test_too_many_video_tokens(server):
    """The clip has three pairs of frames, of 128 by 64 pixels: 24 tokens."""
    reply = server.post(asking(videos=[base64_of(MP4)] * (16384 // 24 + 1)))
    refused(reply, 400, "invalid_request", reason="video_tokens", limit=16384)


def test_long_context_lifts_the_validated_length(server):
    request = asking(state=digits(2048, seed=1), model="tiny-d3-bidir")
    for headers in ({}, {"TypeSafe-Danger-Zone-Long-Context": "false"}):
        refused(server.post(request, headers=headers), 400, "question_failed", reason="question_tokens", limit=2048)
    wanted = answered(server, request, headers={"typesafe-danger-zone-long-context": "true"})
    assert answered(server, request | {"options": {"long_context": True}}) == wanted


def test_cards(server):
    cards = {card["id"]: card for card in server.get("/v1/models").json()["data"]}
    noncausal, bidir, text = cards["tiny-d3-noncausal"], cards["tiny-d3-bidir"], cards[ATTENTION_ID]
    assert (noncausal["family"], noncausal.get("usage"), bidir["usage"]) == ("decision3", None, "state_once")
    assert (bidir["modalities"], bidir["image_placements"]) == (["text", "image", "video"], ["state"])
    assert text["modalities"] == ["text"] and "image" not in json.dumps(text)
    assert bidir["limits"] == text["limits"] | {
        "max_input_tokens": 262_144,
        "validated_input_tokens": 2048,
        "max_request_tokens": 262_144,
        "image_max_pixels": 1_638_400,
        "image_source_max_pixels": 16384 * 12288,
        "image_max_bytes": 64 * MIB,
    }


@pytest.mark.parametrize("precision", ["f32", "q8"])
@pytest.mark.parametrize("model", [NONCAUSAL, BIDIR, MODELS3 / "d3-prefix-causal"], ids=lambda model: model.name)
def test_batching_and_caching_change_no_bit(serve, model, precision):
    """Among the requests are some that differ only in their pixels, or share pixels and nothing else."""
    twins = [asking(images=[base64_of(flat_png(64, 48, grey))]) for grey in (0, 200)]
    requests = [*WITH_MEDIA, *twins, asking(), *(request | {"questions": {"new": NOUL}} for request in WITH_MEDIA)]
    with serve("-m", model, "--precision", precision, "--no-share", "--threads", 1) as plain:
        wanted = [plain.post(request).json() for request in requests]
    assert wanted[len(WITH_MEDIA)] != wanted[len(WITH_MEDIA) + 1]

    for cache_mb in (0, 1, 64):
        with serve("-m", model, "--precision", precision, "--cache-mb", cache_mb, "--threads", 2) as server:
            if cache_mb == 0:
                batch = server.post({"requests": dict(enumerate(requests))}, BATCH).json()
                assert list(batch["responses"].values()) == [
                    {name: response[name] for name in batch["responses"]["0"]} for response in wanted
                ]
            with ThreadPoolExecutor(1 if cache_mb == 64 else 6) as clients:
                assert [reply.json() for reply in clients.map(server.post, requests)] == wanted


def test_a_state_once_model_keeps_a_state_with_its_media(server):
    request = REQUESTS3["large-image"] | {"model": "tiny-d3-bidir", "options": META}
    first = answered(server, request | {"questions": {"q": NOUL}})
    second = answered(server, request)
    assert second["meta"]["x_computed_tokens"] < second["usage"]["input_tokens"] - 144  # the image's tokens
    assert first["meta"]["x_computed_tokens"] == first["usage"]["input_tokens"]


@pytest.mark.skipif(is_sanitized(), reason="sanitizers keep freed memory")
def test_many_clients_do_not_decode_at_once(serve):
    """Each of these small files fills 48 MB when decoded."""
    request = asking(images=[base64_of(flat_png(4000, 4000, 9))])
    with serve("-m", NONCAUSAL, "--max-pixels", 4096) as server, ThreadPoolExecutor(8) as clients:
        before = server.memory("VmHWM")
        assert {reply.status for reply in clients.map(server.post, [request] * 8)} == {200}
        assert server.memory("VmHWM") - before < 96 * MIB
