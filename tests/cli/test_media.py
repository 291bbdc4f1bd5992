"""Images and videos on the command line."""

import functools
import hashlib
import http.server
import json
import threading

import pytest
from helpers import ATTENTION, NOUL, ask, assert_refused, send
from media_files import BAD_MEDIA, JPEG, MP4, PNG, SHORT_MP4, base64_of, flat_png, pixels, png_of
from reference.json_files import read_json
from support import MODELS3, REQUESTS3

MODEL = MODELS3 / "d3-noncausal"
BARE = {"state": "", "questions": {"q": NOUL}}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture
def site(tmp_path):
    """Serves the test's folder on loopback. `headers` collects those of each request."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            server.headers.append(self.headers)
            if not self.path.startswith("/to/"):
                return super().send_head()
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/to/"))
            return self.end_headers()

        def log_message(self, *message):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.headers, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.env = {"no_proxy": "127.0.0.1", "HF_ENDPOINT": server.url, "HF_TOKEN": "hf_for_the_hub"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("command", ["ask", "tokens"])
def test_files_follow_those_of_the_request(decisor, saved, command):
    whole = REQUESTS3["images-and-videos"]
    part = whole | {"images": whole["images"][:1], "videos": []}
    flags = ["--video", saved("a", SHORT_MP4), "--image", saved("b", JPEG), "--video", saved("c", MP4)]
    assert send(decisor, command, MODEL, part, *flags).stdout == send(decisor, command, MODEL, whole).stdout


def test_a_file_needs_no_state(decisor, saved):
    result = decisor("ask", "-m", MODEL, "--image", saved("a", PNG), "--noul", f"q={NOUL['instructions']}")
    assert json.loads(result.stdout) == ask(decisor, MODEL, BARE | {"images": [base64_of(PNG)]})


def test_urls_are_fetched_without_the_hubs_token(decisor, saved, site):
    wanted = ask(decisor, MODEL, BARE, "--image", saved("a", PNG), "--video", saved("b", MP4))
    flags = ["--image", f"{site.url}/a?size=large", "--video", f"{site.url}/to//b"]
    assert ask(decisor, MODEL, BARE, *flags, env=site.env) == wanted
    assert [headers["Authorization"] for headers in site.headers] == [None] * 3


def test_urls_that_fail(decisor, saved, site):
    def fetch(path, status):
        return send(decisor, "ask", MODEL, BARE, "--image", site.url + path, env=site.env, status=status)

    absent = fetch("/absent?key=secret", 1)
    assert_refused(absent, "--image", site.url, "404")
    assert "secret" not in absent.stderr
    assert_refused(fetch(f"/to/{saved('a', PNG).as_uri()}", 1), "no http or https URL")
    saved("large", PNG.ljust((64 << 20) + 1))
    assert_refused(fetch("/large", 2), "67,108,864")


def test_files_that_cannot_be_read_are_refused_before_the_model_is_opened(decisor, saved, tmp_path):
    cases = [(tmp_path / "absent", "No such file"), (tmp_path, "directory"), (saved("empty", b""), "is empty")]
    for path, cause in [*cases, (saved("large", bytes(32_000_001)), "32,000,000")]:
        assert_refused(send(decisor, "ask", "no-such-model", BARE, "--video", path, status=2), str(path), cause)


@pytest.mark.parametrize("name", BAD_MEDIA)
def test_bad_media_is_refused_with_its_file_index_and_cause(decisor, saved, name):
    field, content, _, cause = BAD_MEDIA[name]
    flags = ["--image", saved("a", PNG), "--video", saved("b", MP4), f"--{field[:-1]}", saved("bad", content)]
    assert_refused(send(decisor, "tokens", MODEL, BARE, *flags, status=2), f"bad: {field}[1]: ", cause)


def test_a_text_only_model_refuses_files(decisor, saved):
    assert_refused(
        send(decisor, "ask", ATTENTION, BARE, "--image", saved("a", PNG), status=2), "images[0]", "does not read"
    )


def test_a_turned_photo_is_turned_unless_the_input_is_raw(decisor, saved):
    rows = [bytes((7 * x + y * y) % 256 for x in range(40)) for y in range(24)]
    clockwise = [bytes(column) for column in zip(*reversed(rows), strict=True)]
    tagged = saved("tagged.png", png_of(40, 24, rows, colour_type=0, orientation=6))
    stored = saved("stored.png", png_of(40, 24, rows, colour_type=0))
    upright = saved("upright.png", png_of(24, 40, clockwise, colour_type=0))

    def run(path, *flags):
        return ask(decisor, MODEL, BARE, "--precision", "f32", "--image", path, *flags)

    assert run(tagged, "--raw-input") == run(stored) != run(upright)
    assert run(tagged) == run(tagged, "--upright") == run(tagged, "--raw-input", "--upright") == run(upright)


@pytest.mark.parametrize("name", ["grey16-png", "transparent-image"])
def test_a_reported_image_is_answered_as_its_clean_twin(decisor, data, name):
    def run(file, *flags):
        return ask(decisor, MODEL, BARE, "--precision", "f32", "--image", data / "faults" / name / file, *flags)

    assert run("a.png") == run("a.expected.png") != run("a.png", "--raw-input")


@pytest.mark.parametrize(("flags", "tokens"), [([], 20 * 15), (["--max-pixels", 320 * 240], 10 * 7)])
def test_a_lower_pixel_budget_gives_fewer_tokens(decisor, saved, flags, tokens):
    flags = ["--image", saved("a", flat_png(640, 480)), *flags]
    ids = json.loads(send(decisor, "tokens", MODEL, BARE, *flags).stdout)["rows"]["q"]["ids"]
    assert ids.count(read_json(MODEL / "config.json")["image_token_id"]) == tokens
    assert ask(decisor, MODEL, BARE, *flags)["usage"]["input_tokens"] == len(ids)


def test_a_pixel_budget_below_one_token_is_refused(decisor):
    assert_refused(send(decisor, "ask", MODEL, BARE, "--max-pixels", 1023, status=2), "--max-pixels", "1024")


def test_the_pixels_of_pngsuite(data):
    folder = data / "formats" / "png"
    records = [json.loads(line) for line in (folder / "expected.jsonl").read_bytes().splitlines()]
    assert len(records) >= 46
    for record in records:
        facts, content = pixels("raw-decoded", folder / record["file"])
        found = (facts["width"], facts["height"], hashlib.sha256(content).hexdigest())
        assert found == (record["width"], record["height"], record["rgb8_sha256"]), record["file"]


def test_the_orientations_of_a_photograph(data):
    for orientation in range(1, 9):
        path = data / "formats" / "jpeg-exif" / f"Landscape_{orientation}.jpg"
        assert pixels("decoded", path)[0]["orientation"] == orientation
        upright, _ = pixels("image", path)
        assert upright["width"] > upright["height"]
