"""Times Decisor and ONNX Runtime on the same ONNX files: a 512-token row, in turns on the same cores.

ONNX Runtime is tried in several configurations, and its fastest counts. It is given token ids, while Decisor's
time includes tokenizing. The conversions are made on the first run, and kept. Needs tests/reference/requirements.txt.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import onnx
import program
import workloads
from peers.onnx_runtime import open_session
from reference.convert_onnx import Onnx, export, row_inputs
from reference.json_files import JsonObject
from reference.prompts import Decision2Prompts, Row

EIGHT_BITS = {"onnx-8bit": Onnx(dynamo=True, symmetric=False)}  # as the Kai conversion is made
FOUR_BITS = {f"onnx-4bit-{block}": Onnx(dynamo=True, symmetric=True, bits=4, block=block) for block in (32, 128)}
INT8_ARITHMETIC = 4  # ONNX Runtime's accuracy_level


@dataclass
class Contender:
    name: str
    time: Callable[[], float]
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def prepare(original: Path, work: Path) -> None:
    """What a run leaves unfinished is made again: each conversion is moved into place when it is whole."""
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as name:
        scratch = Path(name)
        for folder, conversion in (EIGHT_BITS | FOUR_BITS).items():
            if not (work / folder).exists():
                if not (scratch / "float.onnx").exists():
                    export(original, scratch / "float.onnx", dynamo=True)
                conversion.quantize(original, scratch / "float.onnx", scratch / folder)
                write_int8_graph(scratch / folder / conversion.graph_name)
                (scratch / folder).rename(work / folder)


def write_int8_graph(graph: Path) -> None:
    """The same weights, with leave to round the activations, which is ONNX Runtime's fastest way."""
    model = onnx.load(graph, load_external_data=False)
    for node in model.graph.node:
        if node.op_type == "MatMulNBits":
            node.attribute.append(onnx.helper.make_attribute("accuracy_level", INT8_ARITHMETIC))
    graph.with_name("int8.onnx").write_bytes(model.SerializeToString())


def timed(name: str, run: Callable[[], object]) -> Contender:
    def seconds() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    run()  # pages in the weights
    return Contender(name, seconds)


def onnx_runtime(name: str, graph: Path, row: Row, threads: int) -> Contender:
    return timed(f"ONNX Runtime {name}", partial(open_session(graph, threads).run, None, row_inputs(row)))


def decisor(arguments: argparse.Namespace, folder: Path, request: JsonObject) -> Contender:
    command = program.command_line(argparse.Namespace(**vars(arguments) | {"model": folder}), "bench", "auto")
    return Contender(f"Decisor {folder.name}", lambda: program.bench(command, request)["workloads"][0]["seconds"][0])


def race(title: str, own: list[Contender], peers: list[Contender], rounds: int, tokens: int) -> None:
    print(f"\n{title}", flush=True)
    for _ in range(rounds):
        for contender in own + peers:
            contender.seconds.append(contender.time())
    for contender in own + peers:
        spread = f"{min(contender.seconds):.3f} to {max(contender.seconds):.3f}"
        print(f"  {contender.name:36} {contender.median:.3f} s ({spread}), {tokens / contender.median:,.0f} tokens/s")
    best = min(peers, key=lambda peer: peer.median)
    for contender in own:
        for peer in peers if len(own) == 1 else [best]:
            print(f"  {contender.name} over {peer.name}: {peer.median / contender.median:.2f}x", flush=True)


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    program.add_options(parser)
    parser.add_argument("--work", type=Path, required=True, help="the folder that keeps the conversions")
    parser.add_argument("--rounds", type=int, default=5, help="0 only makes the conversions")
    parser.add_argument("--threads", type=int, default=len(cores), choices=range(1, len(cores) + 1), metavar="N")
    arguments = program.parse_arguments(parser)
    work, threads = arguments.work, arguments.threads
    os.sched_setaffinity(0, cores[:threads])
    prepare(arguments.model, work)
    if arguments.rounds < 1:
        return
    prompts = Decision2Prompts(arguments.model)
    (request,) = workloads.requests_of("row512", prompts)
    (row,) = prompts.encode(request).rows.values()

    def runtimes(conversions: dict[str, Onnx]) -> list[Contender]:
        return [
            onnx_runtime(f"{folder} {arithmetic}", work / folder / graph, row, threads)
            for folder, conversion in conversions.items()
            for arithmetic, graph in (("as is", conversion.graph_name), ("int8", "onnx/int8.onnx"))
        ]

    def on_files(conversions: dict[str, Onnx]) -> list[Contender]:
        return [decisor(arguments, work / folder, request) for folder in conversions]

    print(f"{threads} thread(s); medians of {arguments.rounds} round(s), with the range")
    race("The 4-bit ONNX files", on_files(FOUR_BITS), runtimes(FOUR_BITS), arguments.rounds, len(row.ids))
    race("The 8-bit ONNX file", on_files(EIGHT_BITS), runtimes(EIGHT_BITS), arguments.rounds, len(row.ids))


if __name__ == "__main__":
    main()
