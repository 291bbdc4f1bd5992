"""The WebAssembly build in headless Chromium, against the references."""

import io
import json
import statistics

import pytest
from browsers import Site, open_browser, run_script
from media_files import base64_of
from PIL import Image
from playground import Page
from sample_images import file_of, misread_images
from support import FORMATS, MODELS, REQUESTS3
from tiny_packages import PACKAGES, PLAIN_INT8_GAPS, cases, gaps

LORA_BASE = json.loads((FORMATS / "lora" / "config.json").read_bytes())["backbone"]
ORDER, ORDER_WANTED = cases(PACKAGES["decision2-qwen3"])["damaged-order"]

ASK = """
    const model = await decisor.load(name, { hub: location.origin, ...options });
    const responses = await Promise.all(requests.map((request) => model.systemOne(request)));
    model.close();
    return { responses, description: model.describe() };
"""


def serve_packages(**options):
    folders = {f"/models/{name}/": folder for name, folder in PACKAGES.items()}
    folders[f"/{LORA_BASE['repository']}/resolve/{LORA_BASE['revision']}/"] = FORMATS / "lora-base"
    folders["/acme/tiny/resolve/main/"] = MODELS / "decision2-qwen3"
    return Site(folders, **options)


@pytest.fixture
def site(browser):
    with serve_packages() as running:
        browser.get(running.url)
        yield running


def ask(browser, name="/models/decision2-qwen3", requests=(ORDER,), **options):
    return run_script(browser, ASK, name=name, requests=requests, options={"precision": "f32"} | options)


def assert_answers(result):
    assert "responses" in result, result
    assert max(gaps(result["responses"][0], ORDER_WANTED)) <= 1e-4


def assert_fails(result, code, *words):
    assert (result.get("name"), result.get("code")) == ("DecisorError", code), result
    assert all(word in result["message"] for word in words), result


@pytest.mark.parametrize("name", PACKAGES)
def test_f32_matches_the_reference(browser, site, name):
    found = [case for case in cases(PACKAGES[name]).values() if not case[0].keys() & {"videos", "assets", "files"}]
    # As text, a request keeps the order of keys that look like numbers.
    requests = [request if "images" in request else json.dumps(request) for request, _ in found]
    result = ask(browser, f"/models/{name}", requests)
    assert found and "responses" in result, result
    for response, (_, wanted) in zip(result["responses"], found, strict=True):
        assert max(gaps(response, wanted)) <= 1e-4


@pytest.mark.parametrize(("raw", "upright"), [(False, False), (True, False), (True, True)])
def test_images_are_read_as_the_library_reads_them(browser, site, raw, upright):
    """A browser gives 16-bit grey as its high byte, and loses the colour of what is transparent."""
    pairs = {
        name: (file, file_of(Image.open(io.BytesIO(file)).convert("RGB") if raw and not upright else twin, "PNG"))
        for name, (file, twin) in misread_images().items()
        if "turned" in name or (not raw and name != "12-bit grey")
    }
    requests = [REQUESTS3["one-image"] | {"images": [base64_of(file)]} for pair in pairs.values() for file in pair]
    responses = ask(browser, "/models/d3-causal", requests, rawInput=raw, upright=upright, maxPixels=4096)["responses"]
    assert [name for at, name in enumerate(pairs) if responses[2 * at] != responses[2 * at + 1]] == []


@pytest.mark.parametrize("name", ["decision2-qwen3", "decision2-qwen35"])
def test_q8_is_about_as_near_as_plain_int8(browser, site, name):
    requests, wanted = zip(*cases(PACKAGES[name]).values(), strict=True)
    responses = ask(browser, f"/models/{name}", list(map(json.dumps, requests)), precision="q8")["responses"]
    found = [gap for pair in zip(responses, wanted, strict=True) for gap in gaps(*pair)]
    mean, largest = PLAIN_INT8_GAPS[name]
    assert 1e-4 < statistics.mean(found) <= 2 * mean
    assert max(found) <= 3 * largest


@pytest.mark.parametrize("name", ["decision2-qwen35", "onnx-dynamo"])
def test_threads_and_storage_change_no_bit(browser, site, name):
    packing, stored = (ask(browser, f"/models/{name}", precision="q8", threads=count) for count in (1, 3))
    assert [each["description"]["threads"] for each in (packing, stored)] == [1, 3]
    assert stored["description"]["isa"] == "simd128"
    assert packing["responses"] == stored["responses"]
    assert ["q8_gap" in each["description"] for each in (packing, stored)] == [name != "onnx-dynamo"] * 2


def test_a_page_that_is_not_isolated_has_one_thread(browser):
    with serve_packages(is_isolated=False) as site:
        browser.get(site.url)
        result = ask(browser)
        assert_answers(result)
        assert result["description"]["threads"] == 1
        assert_fails(ask(browser, threads=2), "argument", "Cross-Origin-Opener-Policy")


def test_a_model_is_downloaded_once_with_progress(browser, site):
    script = """
        const reports = [];
        const onProgress = (report) => reports.push(report);
        (await decisor.load("acme/tiny", { hub: location.origin, onProgress })).close();
        return reports;
    """
    size = (MODELS / "decision2-qwen3/backbone/model.safetensors").stat().st_size
    reports = run_script(browser, script)
    assert {"stage": "download", "item": "model.safetensors", "done": size, "total": size} in reports
    assert any(report["stage"] == "pack" for report in reports)

    browser.refresh()
    site.visits.clear()
    assert run_script(browser, script) == []
    assert_answers(ask(browser, "acme/tiny"))
    assert not any("acme" in path for path in site.visits)

    assert run_script(browser, "await decisor.clearStorage()") is None
    assert any(report["stage"] == "download" for report in run_script(browser, script))


@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        (500, "network", "HTTP 500"),
        (403, "unavailable", "HTTP 403"),
        (404, "model", "model.safetensors"),
        ("cut", "network", "broke off"),
        ("altered", "model", "SHA-256"),
    ],
)
def test_a_failed_download_is_explained_and_can_be_tried_again(browser, site, fault, code, cause):
    site.faults["model.safetensors"] = fault
    assert_fails(ask(browser), code, "model.safetensors", cause)
    site.faults.clear()
    assert_answers(ask(browser))


def test_a_source_that_moved_between_two_attempts_is_not_mixed(browser, site):
    site.folders["/moving/"] = PACKAGES["stock-llama"]
    site.faults["model.safetensors"] = "cut"
    assert_fails(ask(browser, "/moving"), "network", "broke off")
    site.faults.clear()
    site.folders["/moving/"] = PACKAGES["stock-qwen3"]
    (response,) = ask(browser, "/moving")["responses"]
    assert max(gaps(response, cases(PACKAGES["stock-qwen3"])["damaged-order"][1])) <= 1e-4


def test_a_forbidden_file_is_not_absent(browser, site):
    site.faults["decision_config.json"] = 403
    assert_fails(ask(browser, "/models/stock-qwen3"), "unavailable", "decision_config.json", "HTTP 403")


def test_a_host_that_sends_a_page_for_what_it_lacks(browser, site):
    site.status_of_absent = 200
    (response,) = ask(browser, "/models/stock-qwen3")["responses"]
    assert max(gaps(response, cases(PACKAGES["stock-qwen3"])["damaged-order"][1])) <= 1e-4
    assert_fails(ask(browser, "/models/absent"), "unavailable", "config.json", "web page")


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        ("model.systemOne({ ...request, state: { rate: NaN } })", "request", '"rate" is NaN'),
        ("model.systemOne({ ...request, state: new Map([[1, 2]]) })", "request", "Map"),
        ("model.systemOne(request.state, request.questions)", "request", "{state, questions}"),
        ("decisor.load('kai', { threads: '2' })", "argument", 'the string "2"'),
        ("model.systemOne(request, { videos: [] })", "argument", "no option videos"),
        ("[model.systemOne(request), model.close()][0]", "cancelled", "close()"),
        ("decisor.load('acme/tiny', { hub: location.origin, onProgress: () => absent })", "argument", "onProgress"),
    ],
)
def test_mistakes_in_calls_are_named(browser, site, call, code, cause):
    script = f"const model = await decisor.load('/models/stock-qwen3', {{ precision: 'f32' }}); return {call}"
    assert_fails(run_script(browser, script, request=ORDER), code, cause)


def test_a_missing_engine_or_model_is_explained(browser, site):
    assert_fails(ask(browser, "/models/absent"), "model", f"{site.url}/models/absent")
    assert_fails(ask(browser, "acme/absent"), "unavailable", "acme/absent")
    assert_fails(ask(browser, "kai"), "unavailable", "Kai")
    site.faults["single.wasm"] = 404
    assert_fails(ask(browser, threads=1), "network", "engine", "HTTP 404")


def test_full_storage_is_explained(browser, site):
    browser.execute_cdp_cmd("Storage.overrideQuotaForOrigin", {"origin": site.url, "quotaSize": 100_000})
    assert_fails(ask(browser), "system", "storage")
    browser.execute_cdp_cmd("Storage.overrideQuotaForOrigin", {"origin": site.url})
    assert_answers(ask(browser))


@pytest.mark.parametrize("threads", [1, 2])
def test_too_little_memory_is_explained_and_the_model_goes_on(threads):
    script = """
        const model = await decisor.load("/models/decision2-qwen3", { precision: "f32", threads });
        const failure = await model.systemOne({ ...request, state: Array(3e6).fill(0) }).catch((error) => error);
        return { ...failure, message: failure.message, responses: [await model.systemOne(request)] };
    """
    with open_browser("--js-flags=--wasm-max-mem-pages=1024") as browser, serve_packages() as site:
        browser.get(site.url)
        result = run_script(browser, script, request=ORDER, threads=threads)
    assert_fails(result, "memory", "memory")
    assert_answers(result)


def test_too_little_memory_to_start_is_explained():
    with open_browser("--js-flags=--wasm-max-mem-pages=64") as browser, serve_packages() as site:
        browser.get(site.url)
        assert_fails(ask(browser, threads=1), "memory", "memory")


def test_requests_can_be_refused_aborted_and_closed_on(browser, site):
    script = """
        const model = await decisor.load("/models/decision2-qwen3", { precision: "f32" });
        const outcome = (promise) => promise.then(() => "answered", (error) => `${error.name} ${error.code}`);
        const controller = new AbortController();
        const aborted = outcome(model.systemOne(request, { signal: controller.signal }));
        controller.abort();
        const outcomes = [await aborted, await outcome(model.systemOne({ state: "It broke." }))];
        const responses = [await model.systemOne(request)];
        model.close();
        return { responses, outcomes: [...outcomes, await outcome(model.systemOne(request))] };
    """
    result = run_script(browser, script, request=ORDER)
    assert_answers(result)
    assert result["outcomes"] == ["AbortError 20", "DecisorError request", "DecisorError argument"]


def test_the_static_playground_answers_and_sends_nothing(browser, site):
    with Page(browser, site, ["404", "500", "No available adapters"]) as page:
        page.ask()
        assert "Load a model" in page.one("#error").text
        page.fill("#model-name", "/models/decision2-qwen3")
        site.faults["model.safetensors"] = 500
        page.click("#load-form button")
        page.wait(lambda: "HTTP 500" in page.one("#error").text)
        site.faults.clear()
        page.click("#load-form button")
        page.wait_for_models()

        site.visits.clear()
        page.ask()
        assert site.visits == [] and page.bodies() == []
        shown = [float(data.get_property("value")) for data in page.all(".answer:first-child data")]
    assert shown == pytest.approx(list(next(iter(ORDER_WANTED.values())).values()), abs=0.03)
