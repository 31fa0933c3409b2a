"""Several hosts running one job on `jax.distributed`. With one host, nothing here loads JAX."""

import contextlib
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import safetensors.numpy

from lscnet_jax.errors import ConfigError, LscnetError
from lscnet_jax.system import compiled


def join(coordinator: str | None, hosts: int | None, host_index: int | None) -> None:
    """Join a job by explicit address, or with no arguments by the cluster's own detection."""
    _register(coordinator, hosts, host_index)
    if count() > 1:  # This starts the backend, which waits for every host's.
        compiled.forgo_on_gpu_hosts()
        _connect()


def _connect() -> None:
    """Open the connections now, while the hosts are in step.

    Gloo connects a group of devices at its first collective, and waits only 30 s for them then.
    Gathering joins like devices of each host, and the training step's sums join all devices.
    """
    import jax

    _gather(np.zeros(1))
    ones = np.ones(jax.local_device_count(), np.float32)
    jax.block_until_ready(jax.pmap(lambda x: jax.lax.psum(x, "devices"), "devices")(ones))


def _register(coordinator: str | None, hosts: int | None, host_index: int | None) -> None:
    import jax

    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow our SIGTERM.
    if coordinator is None:
        try:
            jax.distributed.initialize()
        except ValueError:
            raise ConfigError(
                "No cluster was detected. Give --coordinator, --hosts and --host-index instead."
            ) from None
        return
    # Left alone, the coordinator of a job on one machine would listen on every interface.
    is_local = coordinator.startswith(("127.", "localhost:", "[::1]"))
    jax.distributed.initialize(
        coordinator,
        hosts,
        host_index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator if is_local else None,
    )


def _position() -> tuple[int, int]:
    jax = sys.modules.get("jax")
    if jax is None or not jax.distributed.is_initialized():
        return 0, 1
    return jax.process_index(), jax.process_count()


def index() -> int:
    return _position()[0]


def count() -> int:
    return _position()[1]


def is_primary() -> bool:
    """Whether this is the host that writes logs and results."""
    return index() == 0


def share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """This host's part of a list that every host has."""
    return items[index() :: count()]


def _gather(array: np.ndarray) -> np.ndarray:
    from jax.experimental import multihost_utils

    # As bytes, since JAX would narrow 64-bit numbers.
    raw = multihost_utils.process_allgather(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return np.asarray(raw).view(array.dtype).reshape(count(), *array.shape)


def total(array: np.ndarray) -> np.ndarray:
    """The sum over hosts. Where each fills its own rows of zeros, that joins their work."""
    return array if count() == 1 else _gather(array).sum(axis=0, dtype=array.dtype)


def _exchange_bytes(content: bytes) -> list[bytes]:
    sizes = _gather(np.array([len(content)]))[:, 0]
    rows = _gather(np.frombuffer(content.ljust(sizes.max()), np.uint8))
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def join_arrays(own: Mapping[int, tuple[np.ndarray, ...]]) -> list[tuple[np.ndarray, ...]]:
    """All hosts' numbered results, in the order of their numbers."""
    if count() == 1:
        return [own[number] for number in sorted(own)]
    flat = {
        f"{n} {i}": np.asarray(x, order="C")
        for n, arrays in own.items()
        for i, x in enumerate(arrays)
    }
    joined: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for content in _exchange_bytes(safetensors.numpy.save(flat)):
        for name, array in safetensors.numpy.load(content).items():
            number, place = map(int, name.split())
            joined[number][place] = array
    return [tuple(x for _, x in sorted(joined[number].items())) for number in sorted(joined)]


def exchange[Item](value: Item) -> list[Item]:
    """Every host's value, which must be JSON, in host order."""
    if count() == 1:
        return [value]
    return [json.loads(each) for each in _exchange_bytes(json.dumps(value).encode())]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Wait for all hosts at the end of the block. One host's error is raised on them all."""
    try:
        yield
    except (LscnetError, OSError) as error:
        exchange(str(error))
        raise
    for host, message in enumerate(exchange(None)):
        if message:
            raise LscnetError(f"On host {host}: {message}")


def on_primary[Item](work: Callable[[], Item]) -> Item | None:
    """Do something on the primary host, while the others wait for it and get None."""
    with together():
        result = work() if is_primary() else None
    return result


def told_by_primary[Item](work: Callable[[], Item]) -> Item:
    """Do something on the primary host, and give all hosts its result, which must be JSON."""
    return cast(Item, exchange(on_primary(work))[0])


def from_primary[Item](tree: Item) -> Item:
    """The primary host's arrays. The other hosts pass arrays of the same shapes."""
    if count() == 1:
        return tree
    return sys.modules["jax"].tree.map(lambda array: _gather(np.asarray(array))[0], tree)
