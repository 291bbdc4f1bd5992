"""Text, base64 and field names, as clients really send them. conformance/test_control_tokens.py has the token ids."""

import base64
import json

import pytest
from helpers import ATTENTION, NOUL, ask, assert_refused, rows, send
from media_files import JPEG, PNG
from support import MODEL3_NAMES, MODEL_NAMES, MODELS, MODELS3, REQUESTS, REQUESTS3, expected
from tiny_packages import PACKAGES, gaps

CHOICE = {"type": "choice", "instructions": "Who acts?", "criteria": {"returns": None, "billing": None}}


def about(question=NOUL, **fields):
    return {"state": "It came late.", "questions": {"q": question}} | fields


@pytest.mark.parametrize("name", MODEL_NAMES + MODEL3_NAMES)
def test_raw_input_reads_control_tokens_as_transformers_does(decisor, name):
    model = PACKAGES[name]
    entries = expected(name, model.parent, raw=True)
    assert entries
    for title, wanted in entries.items():
        request = (REQUESTS if model.parent == MODELS else REQUESTS3)[title]
        response = ask(decisor, model, request, "--raw-input", "--precision", "f32")
        assert response["usage"]["input_tokens"] == wanted["input_tokens"]
        assert max(gaps(response, {key: row["probabilities"] for key, row in wanted["questions"].items()})) <= 1e-4


@pytest.mark.parametrize("text", ["\ud83d", "\ude00", "\ude00\ud83d", "\ud83dé", "\ud83d\n", "\ud83d😀", "😀\ude00"])
def test_half_an_emoji_is_a_replacement_character(decisor, text):
    def request(words):
        return about(CHOICE | {"instructions": words, "criteria": {words: words, "other": None}}, state={words: words})

    mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert "\ufffd" in mended
    assert rows(decisor, ATTENTION, request(text)) == rows(decisor, ATTENTION, request(mended))


BASE64_FORMS = {
    "wrapped": lambda file: base64.encodebytes(file).decode(),
    "wrapped for mail": lambda file: base64.encodebytes(file).decode().replace("\n", "\r\n "),
    "unpadded": lambda file: base64.b64encode(file).decode().rstrip("="),
    "URL-safe": lambda file: base64.urlsafe_b64encode(file).decode(),
    "all, in a URL": lambda file: "data:image/png;base64,\n" + base64.urlsafe_b64encode(file).decode().rstrip("="),
}


@pytest.mark.parametrize("form", BASE64_FORMS)
def test_base64_gives_the_files_bytes(decisor, tmp_path, form):
    files = [PNG, JPEG, JPEG + b"\0", JPEG + b"\0\0"]  # every length of padding
    attached = []
    for number, file in enumerate(files):
        (tmp_path / str(number)).write_bytes(file)
        attached += ["--image", tmp_path / str(number)]
    model, flags = MODELS3 / "d3-causal", ("--precision", "f32", "--max-pixels", 4096)
    request = about(images=[BASE64_FORMS[form](file) for file in files])
    assert ask(decisor, model, request, *flags) == ask(decisor, model, about(), *flags, *attached)


@pytest.mark.parametrize("text", ["AAAAA", "AA==AAAA", "AAA!", "AAAA===", "AAé="])
def test_what_is_not_base64_is_refused(decisor, text):
    assert_refused(send(decisor, "tokens", ATTENTION, about(images=[text]), status=2), "images[0]", "not valid base64")


MISSPELT = [
    *((about(**{sent: "x"}), sent, "images") for sent in ("image", "Images", "imgaes", "image_url", "imageUrls")),
    (about(image="x", images=[]), "image", "images"),
    (about(video="x"), "video", "videos"),
    (about(Model="eos"), "Model", "model"),
    (about(question=NOUL) | {"question": "Late?"}, "question", "questions"),
    ({"State": "x", "questions": {"q": NOUL}}, "State", "state"),
    (about(option={}), "option", "options"),
    (about(options={"deadlineMs": 5}), "deadlineMs", "deadline_ms"),
    *(
        (about({"type": "score", "criteria": ["a", "b"], sent: "Late?"}), sent, "instructions")
        for sent in ("instruction", "intruction", "question", "prompt")
    ),
    *((about(NOUL | {sent: {"true": "Late"}}), sent, "criteria") for sent in ("critera", "criterion", "options")),
    (about({"type": "choice", "choices": [{"key": "a", "descripton": "b"}]}), "descripton", "description"),
]


@pytest.mark.parametrize(("body", "sent", "meant"), MISSPELT, ids=[case[1] for case in MISSPELT])
def test_a_near_miss_is_refused_with_the_right_name(decisor, body, sent, meant):
    assert_refused(send(decisor, "tokens", ATTENTION, body, status=2), f'"{sent}"; did you mean "{meant}"')


@pytest.mark.parametrize("field", ["state", "images", "videos"])
def test_what_belongs_beside_the_questions_is_refused_inside_one(decisor, field):
    assert_refused(send(decisor, "tokens", ATTENTION, about(NOUL | {field: ["x"]}), status=2), field, "beside")


def test_other_fields_pass(decisor):
    outer = "roles seed keep_alive stream user metadata id label labels mode models stats status date x_images name"
    inner = "label labels name id overflow description text time title weight x_instruction"
    request = about(CHOICE | dict.fromkeys(inner.split(), "x"), **dict.fromkeys(outer.split(), "x"), image=None)
    request["options"] = {"max_tokens": 5, "num_ctx": 2048}
    assert rows(decisor, ATTENTION, request) == rows(decisor, ATTENTION, json.dumps(about(CHOICE)))
