"""The PyTorch twins' networks under ONNX Runtime. Running them loads no PyTorch."""

from typing import Any

import numpy as np
import onnxruntime

from benchmarks import peer_scoring
from benchmarks.measure import fastest
from lscnet_jax.config import Config
from lscnet_jax.system.workers import cores, ordered_map


def _load(path: str, threads: int) -> peer_scoring.Forward:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {"x": x})[0]


def _on_each_core(path: str) -> peer_scoring.Forward:
    """A share of the batch for each core, which may beat the runtime's own threads."""
    from concurrent.futures import ThreadPoolExecutor

    forward, pool = _load(path, 1), ThreadPoolExecutor(cores())
    return lambda x: np.concatenate(list(pool.map(forward, np.array_split(x, cores()))))


def evaluate(settings: dict[str, Any], shards: str, path: str) -> float:
    config, batches = Config().override(settings), (8 * cores(), 32 * cores())
    return min(
        peer_scoring.time_shards(forward, batches, config, shards)
        for forward in (_load(path, cores()), _on_each_core(path))
    )


def predict(settings: dict[str, Any], folder: str, path: str) -> None:
    peer_scoring.print_labels(lambda: _on_each_core(path), Config().override(settings), folder)


def embed(shape: list[int], path: str) -> float:
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    whole, single = _load(path, cores()), _load(path, 1)
    return min(
        fastest(lambda: [whole(each[None]) for each in x], 2),
        fastest(lambda: list(ordered_map(single, x[:, None])), 2),
    )
