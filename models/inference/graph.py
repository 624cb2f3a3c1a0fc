"""One ONNX graph, whose inputs and outputs each have a row for every scan or window."""

import time
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from radiofix.runtime.telemetry import silence_telemetry

silence_telemetry()
import onnxruntime  # noqa: E402  (it reads its telemetry switch on import)

MIN_SHARED_ROWS, MIN_SHARED_S = 4, 0.0006  # a shorter run takes less time than handing half of it to a thread
Feed = dict[str, np.ndarray]


# One arena for all graphs. With one each, every site would keep room for its own largest batch, and find it cold.
_MEMORY = "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo(*_MEMORY), onnxruntime.OrtArenaCfg({}))


class Graph:
    helper: Executor | None = None

    def __init__(self, path: Path, inputs: tuple[str, ...], threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads leave the cores free
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        used = {node.name for node in self.session.get_inputs()}  # export drops an input that goes unused
        self._inputs = [(name, number) for number, name in enumerate(inputs) if name in used]
        self._outputs = [node.name for node in self.session.get_outputs()]
        self._row_s = 0.0  # what a row took in the last run

    def feed(self, arrays: tuple[np.ndarray, ...]) -> Feed:
        return {name: arrays[number] for name, number in self._inputs}

    def run(self, feed: Feed) -> list[np.ndarray]:
        return self.session.run(self._outputs, feed)

    def run_shared(self, feed: Feed) -> list[np.ndarray]:
        """Half here and half on the helper. ONNX Runtime's own threads meet at every layer, which costs more."""
        rows = len(feed[self._inputs[0][0]])
        if self.helper is None or rows < MIN_SHARED_ROWS:
            return self.run(feed)
        if rows * self._row_s < MIN_SHARED_S:
            return self._timed(feed, rows)
        half = (rows + 1) // 2
        second = self.helper.submit(self.run, {name: array[half:] for name, array in feed.items()})
        first = self._timed({name: array[:half] for name, array in feed.items()}, half)
        return [*map(np.concatenate, zip(first, second.result(), strict=True))]

    def _timed(self, feed: Feed, rows: int) -> list[np.ndarray]:
        started_s = time.thread_time()
        outputs = self.run(feed)
        self._row_s = (time.thread_time() - started_s) / rows
        return outputs
