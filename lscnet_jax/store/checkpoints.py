"""One fold's Orbax checkpoints. They hold host arrays, so any device count can resume them."""

import contextlib
import uuid
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import orbax.checkpoint as ocp
import xxhash
from etils import epath

from lscnet_jax.config import flatten
from lscnet_jax.errors import DamagedError, StoreError
from lscnet_jax.store.migrations import Content as Tree
from lscnet_jax.store.migrations import upgraded_checkpoint
from lscnet_jax.system import hosts
from lscnet_jax.system.progress import log

_VECTORS = ("params", "statistics", "normalisation")


class Checkpoint(NamedTuple):
    vectors: list[np.ndarray]
    """The network's parameters, running statistics and input normalisation."""
    optimiser: list[np.ndarray]
    """The leaves of Optax's state."""
    sums: np.ndarray
    """Of the loss and accuracy, by epoch."""
    validation: np.ndarray
    seconds: np.ndarray

    def to_tree(self) -> Tree:
        """Without empty arrays, which Orbax refuses."""
        leaves = {str(i): leaf for i, leaf in enumerate(self.optimiser)}
        vectors = dict(zip(_VECTORS, self.vectors, strict=True))
        return self._asdict() | {
            "vectors": {name: vector for name, vector in vectors.items() if vector.size},
            "optimiser": {k: v for k, v in leaves.items() if v.size}
            | {"leaves": np.array(len(leaves))},
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        empty, leaves = np.zeros(0, np.float32), tree["optimiser"]
        return cls(
            [tree["vectors"].get(name, empty) for name in _VECTORS],
            [leaves.get(str(i), empty) for i in range(int(leaves["leaves"]))],
            tree["sums"],
            tree["validation"],
            tree["seconds"],
        )


def _checksum(tree: Tree) -> np.ndarray:
    """Orbax does not notice a flipped bit in an array, so each checkpoint carries this."""
    digest = xxhash.xxh3_64()
    for name, array in sorted(flatten(tree).items()):
        digest.update(f"{name}{np.shape(array)}".encode() + np.asarray(array).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


class Checkpoints:
    """The two newest checkpoints in a folder. Only the primary host uses this."""

    def __init__(self, folder: epath.Path) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def _manager(self, *, writing: bool) -> Iterator[ocp.CheckpointManager]:
        alone = {"active_processes": {0}, "barrier_sync_key_prefix": uuid.uuid4().hex}
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2 if writing else None,
            create=False,
            cleanup_tmp_directories=writing,
            enable_async_checkpointing=False,
            multiprocessing_options=ocp.options.MultiprocessingOptions(
                **(alone if hosts.count() > 1 else {})
            ),
        )
        with ocp.CheckpointManager(self.folder, options=options) as manager:
            yield manager

    def steps(self) -> list[int]:
        names = [path.name for path in self.folder.iterdir()] if self.folder.exists() else []
        return sorted(int(name) for name in names if name.isdigit())

    def save(self, step: int, checkpoint: Checkpoint) -> None:
        tree = checkpoint.to_tree()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._manager(writing=True) as manager:
                item = tree | {"checksum": _checksum(tree)}
                manager.save(step, args=ocp.args.StandardSave(item))  # pyright: ignore[reportCallIssue]
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = str(error).partition(" [")[0][:400]
            raise StoreError(
                f"Cannot write a checkpoint to {self.folder}: {cause}. Earlier ones are whole."
            ) from error

    def restore(self, step: int) -> Checkpoint:
        try:
            with self._manager(writing=False) as manager:
                tree = dict(manager.restore(step, args=ocp.args.StandardRestore()))
            if np.array_equal(tree.pop("checksum"), _checksum(tree)):
                return Checkpoint.from_tree(upgraded_checkpoint(tree))
            cause = "its checksum does not match"
        except PermissionError:
            raise
        except Exception as error:  # Orbax raises whatever the damaged part's parser does.
            cause = type(error).__name__
        raise DamagedError(f"The checkpoint {self.folder / str(step)} is damaged ({cause}).")

    def restore_newest(self) -> tuple[int, Checkpoint] | None:
        """The newest sound checkpoint. Damaged ones are moved aside, never deleted."""
        for step in reversed(self.steps()):
            try:
                return step, self.restore(step)
            except DamagedError as error:
                earlier = [each for each in self.steps() if each < step]
                back = f"the one before, step {earlier[-1]}" if earlier else "the start of the fold"
                log.warning("%s Falling back to %s.", error, back)
                aside = self.folder.with_name(f"damaged-{step}-{uuid.uuid4().hex[:8]}")
                (self.folder / str(step)).rename(aside)
        return None
