"""Every engine in every configuration, behind one call from a request to its probabilities."""

import contextlib
import enum
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import checkout
import torch
from library import NO_CACHE, Model
from peers import gguf_file, llama, onnx_graph, openvino_graph
from peers.onnx_runtime import OnnxRuntime
from peers.weights import Weights
from probabilities import Probabilities, probabilities_of
from reference.decision3 import Decision3Runner, has_tower
from reference.json_files import JsonObject
from reference.runner import Runner, load_runner

DECISOR, TRANSFORMERS, ONNX_RUNTIME, OPENVINO = "Decisor", "Transformers", "ONNX Runtime", "OpenVINO"
LLAMA, IK_LLAMA = "llama.cpp", "ik_llama.cpp"
ENGINES = frozenset({TRANSFORMERS, ONNX_RUNTIME, OPENVINO, LLAMA, IK_LLAMA})

Answers = dict[str, Probabilities]


class Bits(enum.Enum):
    FLOAT = enum.auto()
    EIGHT = enum.auto()
    PER_TENSOR = enum.auto()  # eight, with one scale for all of a request's activations
    FOUR = enum.auto()


_BITS = {
    "Q8_0": Bits.EIGHT,
    "8-bit": Bits.EIGHT,
    "dynamic int8": Bits.PER_TENSOR,
    "Q4_0": Bits.FOUR,
    "4-bit": Bits.FOUR,
}


@dataclass(frozen=True)
class Entry:
    """Who a contender is. Results keep only this, so that they can leave the process that holds the models."""

    engine: str
    mode: str
    bits: Bits
    variant: str = field(default="", kw_only=True)  # a setting whose worth depends on the workload

    @property
    def name(self) -> str:
        return f"{self.engine} {self.mode}" + (f", {self.variant}" if self.variant else "")

    @property
    def shares_prefix(self) -> bool:
        return self.engine in (DECISOR, LLAMA, IK_LLAMA)


@dataclass(frozen=True)
class Contender(Entry):
    answer: Callable[[JsonObject], Answers]
    ready: Callable[[list[JsonObject]], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

    def entry(self) -> Entry:
        return Entry(self.engine, self.mode, self.bits, variant=self.variant)


@dataclass(frozen=True)
class Settings:
    threads: int
    isa: str
    work: Path  # keeps the packages and their conversions
    has_bf16: bool  # without instructions for it, a peer's BF16 mode is only slower
    engines: frozenset[str] = ENGINES  # the peers that take part


class Field:
    """All that can run one model. Use it with contextlib.closing."""

    def __init__(self, folder: Path, name: str, settings: Settings) -> None:
        self._stack = contextlib.ExitStack()
        self._folder, self._name, self._settings = folder, name, settings
        load = Decision3Runner if has_tower(folder) else load_runner
        runners = {"FP32": load(folder, torch.float32)}
        if settings.has_bf16:
            runners["BF16"] = load(folder, torch.bfloat16)
        self.prompts = runners["FP32"].prompts
        self.exact = self._decisor("f32", Bits.FLOAT)
        self.own = [self._decisor("auto", Bits.EIGHT), self._decisor("q4", Bits.FOUR)]
        self.peers = [
            Contender(TRANSFORMERS, mode, Bits.FLOAT, partial(_answer, runner, batched=bool(variant)), variant=variant)
            for mode, runner in runners.items()
            for variant in ("", "batched")
            if TRANSFORMERS in settings.engines
        ]
        if isinstance(runners["FP32"], Runner):  # the others have neither d3's masks nor its tower
            self.peers += self._converted_peers(runners["FP32"])

    def close(self) -> None:
        self._stack.close()

    def _decisor(self, precision: str, bits: Bits) -> Contender:
        settings = self._settings
        model = Model(
            checkout.BUILD / "libdecisor.so", str(self._folder), precision, settings.isa, settings.threads, NO_CACHE
        )
        self._stack.callback(model.close)

        def answer(request: JsonObject) -> Answers:
            return {name: probabilities_of(answer) for name, answer in model.ask(request)["answers"].items()}

        return Contender(DECISOR, precision, bits, answer)

    def _converted_peers(self, runner: Runner) -> Iterator[Contender]:
        weights, threads = Weights(runner.backbone), self._settings.threads
        for kind in onnx_graph.KINDS if ONNX_RUNTIME in self._settings.engines else ():
            session = OnnxRuntime(weights, self._converted(onnx_graph.convert, weights, kind, "onnx"), threads)
            yield Contender(ONNX_RUNTIME, kind, _BITS.get(kind, Bits.FLOAT), partial(_answer, runner, engine=session))
        for kind in ("BF16" if self._settings.has_bf16 else "F16", "Q8_0", "Q4_0"):
            if LLAMA in self._settings.engines:
                yield from self._llamas(runner, weights, kind)
        for mode in openvino_graph.MODES if not weights.is_hybrid else ():
            if self._settings.has_bf16 or "BF16" not in mode:
                path = self._converted(openvino_graph.convert, weights, "int8", "xml")
                compiled = openvino_graph.OpenVino(weights, path, threads, mode)
                yield Contender(OPENVINO, mode, Bits.EIGHT, partial(_answer, runner, engine=compiled))

    def _llamas(self, runner: Runner, weights: Weights, kind: str) -> Iterator[Contender]:
        path = self._converted(gguf_file.convert, weights, kind, "gguf")
        for name, make, variant in (
            (LLAMA, llama.Llama, ""),
            (LLAMA, llama.Llama, "flash attention"),
            (IK_LLAMA, llama.IkLlama, ""),
        ):
            engine = make(weights, path, self._settings.threads, flash_attention=bool(variant) or name == IK_LLAMA)
            self._stack.callback(engine.close)
            answer, ready = partial(_answer, runner, engine=engine), partial(_llama_ready, engine, runner)
            yield Contender(name, kind, _BITS.get(kind, Bits.FLOAT), answer, ready, variant=variant)

    def _converted(
        self, convert: Callable[[Weights, str, Path], None], weights: Weights, kind: str, ending: str
    ) -> Path:
        folder = self._settings.work / f"{self._name}-{ending}-{kind.replace(' ', '-')}"
        return (
            made_once(folder, lambda scratch: convert(weights, kind, scratch / f"model.{ending}")) / f"model.{ending}"
        )


def made_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """The folder is moved into place when it is whole, so what an earlier run left unfinished is made again."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as name:
            scratch = Path(name, "new")
            scratch.mkdir()
            write(scratch)
            scratch.rename(folder)
    return folder


def _answer(runner: Runner | Decision3Runner, request: JsonObject, **options: Any) -> Answers:
    return runner.answer(request, **options).probabilities


@contextlib.contextmanager
def _llama_ready(engine: llama.Engine, runner: Runner, requests: list[JsonObject]) -> Iterator[None]:
    engine.prepare([list(runner.prompts.encode(request).rows.values()) for request in requests])
    try:
        yield
    finally:
        engine.release()
