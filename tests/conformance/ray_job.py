"""Answers a JSON Lines file on two Ray workers, and kills one of them midway. Only test_ray.py may run this."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

# Ray asks cloud metadata addresses when it starts.
assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs a network namespace with loopback alone"

import decisor.ray  # noqa: E402
import ray  # noqa: E402

folder, model = Path(sys.argv[1]), sys.argv[2]


class Doomed(decisor.ray.SystemOne):
    def __init__(self, **options):
        super().__init__(**options)
        self.batches = 0
        (folder / f"worker-{os.getpid()}").write_text(str(self._model.describe()["threads"]))

    def __call__(self, batch):
        answered = super().__call__(batch)
        self.batches += 1
        if self.batches == 3:
            try:
                (folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return answered


ray.init("local", num_cpus=5, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=200 << 20)
rows = [{"number": n, "line": line} for n, line in enumerate((folder / "in.jsonl").read_text().strip().split("\n"))]
options = {"model": model, "questions": json.loads((folder / "questions.json").read_text()), "request_column": "line"}
answered = ray.data.from_items(rows, override_num_blocks=20).map_batches(
    Doomed, fn_constructor_kwargs=options, batch_size=10, num_cpus=2, compute=ray.data.ActorPoolStrategy(size=2)
)
(folder / "out.json").write_text(json.dumps(answered.take_all()))
ray.shutdown()
