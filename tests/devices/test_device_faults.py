"""Devices that are missing, small or wrong."""

import json
import math
import os
import shutil
import statistics
import subprocess

import pytest
from cli.helpers import Copy, rows
from modules import module_settings, preloading
from serving import Server
from support import PROGRAM, ROOT
from tiny_packages import PACKAGES, cases, gaps

MODEL = PACKAGES["decision2-qwen35"]
ORDER, WANTED = cases(MODEL)["damaged-order"]
DEVICE = ["--device", "ggml-cpu", "--threads", 1]


@pytest.fixture(scope="module")
def faulty(environment, tmp_path_factory):
    settings = preloading("faults.c", tmp_path_factory.mktemp("faults"))
    return lambda **faults: environment | settings | {name: str(value) for name, value in faults.items()}


@pytest.fixture
def refusal(decisor):
    def run(*flags, env, model=MODEL, status=1):
        result = decisor("ask", "-m", model, "--request", "-", *flags, stdin=json.dumps(ORDER), env=env, status=status)
        assert result.stdout == "" and len(result.stderr.splitlines()) == 1
        return result.stderr

    return run


def test_devices_are_listed_with_their_memory(decisor):
    cpu, device = json.loads(decisor("list", "--devices", "--json", env=module_settings("cpu")).stdout)["devices"]
    assert (cpu["name"], device["name"]) == ("cpu", "ggml-cpu")
    assert device["total_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 0 < cpu["free_bytes"] <= cpu["total_bytes"] <= device["total_bytes"]
    assert "\nggml-cpu " in decisor("list", "--devices", env=module_settings("cpu")).stdout


def test_without_the_module_only_the_cpu_is_there(environment, tmp_path):
    def run(*words):
        return subprocess.run([program, *words], env=environment, capture_output=True, text=True, cwd=tmp_path)

    program = shutil.copy(PROGRAM, tmp_path)
    result = run("inspect", "kai", "--device", "gpu")
    assert result.returncode == 1 and "not installed; build it with `make gpu`" in result.stderr
    result = run("list", "--devices", "--json")
    assert [device["name"] for device in json.loads(result.stdout)["devices"]] == ["cpu"]
    assert result.returncode == 0 and "make gpu" in result.stderr

    (tmp_path / "libdecisor-ggml.so").write_text("not a library")
    assert "cannot be loaded" in run("inspect", MODEL, "--device", "gpu").stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gpu", "without any GPU back end"), ("cuda", "without it"), ("vulkan:1", "without it")],
)
def test_a_missing_device_is_named_before_any_download(refusal, name, cause):
    message = refusal("--device", name, env=module_settings("cpu"), model="kai")
    assert f'no device "{name}"' in message and cause in message and "choose from cpu, ggml-cpu" in message


@pytest.mark.parametrize(("flags", "cause"), [(["--precision", "q8"], "quantize"), (["--recheck", "0.1"], "recheck")])
def test_the_cpus_own_options_are_refused(refusal, flags, cause):
    assert cause in refusal(*DEVICE, *flags, env=module_settings("cpu"), status=2)


def test_a_device_that_disagrees_is_refused_with_both_results(refusal, faulty):
    message = refusal(*DEVICE, env=faulty(FAULT="wrong"))
    assert "computes wrongly" in message and "it gives 0." in message and "the CPU gives 0." in message


def test_a_wrong_tower_is_noticed(refusal, faulty):
    assert "computes wrongly" in refusal(*DEVICE, env=faulty(FAULT="blind"), model=PACKAGES["d3-noncausal"])


def test_a_missing_operation_is_named(refusal, faulty):
    assert "cannot compute ggml's ROPE" in refusal(*DEVICE, env=faulty(FAULT="no-rope"))


def test_a_device_without_bf16_or_fused_attention_still_answers(faulty):
    with Server("-m", MODEL, *DEVICE, env=faulty(FAULT="plain")) as server:
        assert server.get("/v1/models").json()["data"][0]["dtype"] == "f16"
        assert statistics.mean(gaps(server.post(ORDER).json(), WANTED)) <= 0.01


def test_weights_that_do_not_fit(refusal, faulty):
    message = refusal(*DEVICE, env=faulty(FAULT="full", FAULT_WHILE=MODEL))
    assert "ggml-cpu has too little memory to hold this model's weights" in message and "1.0 kB" in message


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("full", 413, "memory"),
        ("status", 500, "while computing"),
        ("cuda-full", 413, "memory"),
        ("metal-timeout", 500, "Caused GPU Timeout"),
    ],
)
def test_a_failed_pass_leaves_nothing_behind(faulty, tmp_path, fault, status, cause):
    switch = tmp_path / "broken"
    request, wanted = cases(MODEL)["long-state"]
    with Server("-m", MODEL, *DEVICE, "--precision", "f32", env=faulty(FAULT=fault, FAULT_WHILE=switch)) as server:
        switch.touch()
        reply = server.post(request)
        assert reply.status == status and cause in reply.body.decode()
        switch.unlink()
        assert max(gaps(server.post(request).json(), wanted)) <= 1e-3


@pytest.mark.parametrize(("fault", "cause"), [("cuda-lost", "launch failure"), ("vulkan-lost", "ErrorDeviceLost")])
def test_a_lost_device_is_named_and_the_server_says_that_it_needs_a_restart(faulty, tmp_path, fault, cause):
    switch = tmp_path / "broken"
    with Server("-m", MODEL, *DEVICE, env=faulty(FAULT=fault, FAULT_WHILE=switch)) as server:
        switch.touch()
        for _ in range(2):
            reply = server.post(ORDER | {"state": "A new state"})
            assert reply.status == 500 and "is lost" in reply.body.decode() and cause in reply.body.decode()
        health = server.get("/health")
        assert "device is lost" in health.json(503)["reason"]


@pytest.mark.parametrize("fault", ["cuda-lost", "vulkan-lost"])
def test_a_device_that_fails_at_once_is_named(refusal, faulty, fault):
    assert "cannot be started" in refusal(*DEVICE, env=faulty(FAULT=fault, FAULT_WHILE=MODEL))


@pytest.mark.parametrize(("nvcc", "driver", "wanted"), [(True, True, "cuda"), (True, False, "cuda"), (False, True, "")])
def test_the_toolkit_is_found_or_named(tmp_path, nvcc, driver, wanted):
    for name in ("uname", "cat", "grep"):
        (tmp_path / name).symlink_to(shutil.which(name))
    for name in ["nvcc"] * nvcc + ["nvidia-smi"] * driver:
        (tmp_path / name).symlink_to(shutil.which("true"))
    found = subprocess.run([ROOT / "scripts/find_toolkit.sh"], env={"PATH": tmp_path}, capture_output=True, text=True)
    assert (found.stdout.strip(), found.returncode) == (wanted, 0 if wanted else 1)
    assert wanted or ("CUDA Toolkit" in found.stderr and "glslc" in found.stderr)


def test_an_archive_of_other_sources_is_refused(tmp_path):
    (tmp_path / "ggml").mkdir()
    (tmp_path / "ggml/CMakeLists.txt").write_text("project(other)")
    archive = shutil.make_archive(tmp_path / "other", "gztar", tmp_path, "ggml")
    env = os.environ | {"GGML_ARCHIVE": archive}
    result = subprocess.run([ROOT / "scripts/fetch_ggml.sh"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "SHA-256 differs" in result.stderr
    assert not (tmp_path / "build/ggml/source").exists()


def test_a_cuda_build_without_a_driver_says_so(refusal):
    settings = module_settings("cuda")
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("this machine has the driver")
    assert "driver is not installed (libcuda.so.1" in refusal("--device", "cuda", env=settings)


def test_other_versions_of_ggml_are_refused(tmp_path):
    folder = tmp_path / "lib/cmake/ggml"
    folder.mkdir(parents=True)
    (folder / "ggml-config.cmake").touch()
    (folder / "ggml-config-version.cmake").write_text("set(PACKAGE_VERSION 0.12.0)")
    words = ["cmake", "-S", ROOT, "-B", tmp_path / "build", "-DDECISOR_GGML=ON", f"-Dggml_ROOT={tmp_path}"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 1 and "does not have ggml 1.x" in " ".join(result.stderr.split())


@pytest.mark.parametrize("name", ["stock-llama", "stock-qwen35"])
def test_a_row_that_overflows_fails_alone_and_spoils_no_prefix(decisor, environment, tmp_path, name):
    bad = ORDER | {"questions": {"bad": {"type": "noul", "instructions": "~~~"}}}
    model = Copy(PACKAGES[name], tmp_path)
    used, (own,) = (rows(decisor, model.folder, request).values() for request in (ORDER, bad))
    (token, *_) = set(own["ids"]).difference(*(row["ids"] for row in used))
    (embeddings,) = (key for key in model.read_weights("model.safetensors")[0] if "embed_tokens" in key)
    model.fill("model.safetensors", embeddings, math.inf, token)

    wanted = cases(PACKAGES[name])["damaged-order"][1]
    first = dict(list(ORDER["questions"].items())[:1])
    env = environment | module_settings("cpu")
    with Server("-m", model.folder, *DEVICE, "--precision", "f32", env=env) as server:
        assert "error" in server.post(bad, "/v1/decisions").json()["answers"]["bad"]
        response = server.post(ORDER | {"questions": first | bad["questions"]}, "/v1/decisions").json()
        assert "error" in response["answers"].pop("bad")
        assert max(gaps(response, {question: wanted[question] for question in first})) <= 1e-3
        assert max(gaps(server.post(ORDER).json(), wanted)) <= 1e-3


@pytest.mark.parametrize("name", ["nvidia", "CUDA", "cuda:x", "cuda:", "0", "ggml", "ggml-cpu:1"])
def test_a_mistyped_device_is_a_usage_error(refusal, name):
    assert "names are like" in refusal("--device", name, env=module_settings("cpu"), status=2)
