"""Reading the tensors that `torch.save` wrote, without PyTorch and without running any code.

The file is a zip of one pickle and of raw storages. The pickle can name only the inert stand-ins
below, and no storage is read until a tensor of a known shape is asked for.
"""

import contextlib
import io
import math
import pickle
import pickletools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from lscnet_jax.errors import StoreError

_MAX_PICKLE_BYTES = 2**20  # EfficientAT's has about 50 kB at any width.
_STORAGE_TYPES = {
    "FloatStorage": np.dtype("<f4"),
    "DoubleStorage": np.dtype("<f8"),
    "HalfStorage": np.dtype("<f2"),
    "BFloat16Storage": np.dtype(ml_dtypes.bfloat16),
    "LongStorage": np.dtype("<i8"),
}
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    KeyError,
    OSError,
)


class _Unusable(Exception):
    """Carries a cause, to which `open_tensors` adds the file's name."""


class _Tensor(NamedTuple):
    storage_type: str
    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Table(dict[object, object]):
    """Stands in for OrderedDict, on which PyTorch sets attributes that nothing here needs."""

    def __init__(self) -> None:
        """It takes no items, so that a short pickle cannot copy a long table many times."""

    def __setstate__(self, state: object) -> None:
        pass


def _describe_tensor(
    storage: tuple[object, ...], offset: object, shape: object, strides: object, *_: object
) -> _Tensor:
    match storage, offset, shape, strides:
        case ("storage", str(kind), str(key), *_), int(start), tuple(sizes), tuple(steps):
            return _Tensor(kind, key, start, sizes, steps)
    raise ValueError("not a tensor")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module_name: str, global_name: str, /) -> object:
        # Each function is made afresh, since a pickle may set attributes on what it is given.
        match module_name, global_name:
            case "collections", "OrderedDict":
                return lambda: _Table()
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _describe_tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", name if name in _STORAGE_TYPES:
                return name
        raise _Unusable(
            f"it holds a Python object ({f'{module_name}.{global_name}'[:80]!r}), not only "
            "tensors. Save the model's state_dict() instead"
        )

    def persistent_load(self, pid: object, /) -> object:
        return pid


def _unpickle(data: bytes) -> object:
    try:
        # The unpickler allocates whatever a length or a memo index asks for, so check them first.
        for operation, argument, _ in pickletools.genops(data):
            if operation.name.endswith("PUT") and int(argument or 0) > len(data):
                raise ValueError("a memo index is out of range")
            if operation.name.startswith("EXT"):
                raise ValueError("an extension code")
        return _Unpickler(io.BytesIO(data)).load()
    except _Unusable:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise _Unusable("its list of tensors is damaged") from error


class Tensors:
    """The tensors of an open state dict."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if index is None:
            raise _Unusable("it is a zip file, but not one that torch.save wrote")
        if archive.getinfo(index).file_size > _MAX_PICKLE_BYTES:
            raise _Unusable("its list of tensors is too long for a small network")
        self._folder = index.removesuffix("data.pkl")
        table = _unpickle(self._bytes("data.pkl", _MAX_PICKLE_BYTES))
        items = table.items() if isinstance(table, dict) else ()
        self._tensors = {name: each for name, each in items if isinstance(each, _Tensor)}
        if not self._tensors:
            raise _Unusable("it is not a state dict. Save the model's state_dict() by itself")

    def _bytes(self, name: str, limit: int) -> bytes:
        with self._archive.open(self._folder + name) as member:
            return member.read(limit)

    def shape(self, name: str) -> tuple[int, ...] | None:
        """None if there is no such tensor."""
        tensor = self._tensors.get(name)
        is_sound = tensor and all(type(size) is int for size in tensor.shape)
        return tensor.shape if tensor and is_sound else None

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """As float32. The caller states the shape, and so bounds the memory."""
        if (found := self.shape(name)) != shape:
            problem = "is missing" if found is None else f"has the shape {found[:6]}, not {shape}"
            raise _Unusable(f"it is another network's: {name} {problem}")
        tensor = self._tensors[name]
        try:
            dtype = _STORAGE_TYPES[tensor.storage_type]
            # One byte more reaches the member's end, where its checksum is checked.
            data = self._bytes(f"data/{tensor.storage_key}", math.prod(shape) * dtype.itemsize + 1)
            if not all(type(step) is int and step >= 0 for step in tensor.strides):
                raise ValueError("bad strides")
            strides = [step * dtype.itemsize for step in tensor.strides]
            values = np.ndarray(shape, dtype, data, tensor.offset * dtype.itemsize, strides)
        except (*_ZIP_ERRORS, TypeError, OverflowError) as error:
            raise _Unusable(f"{name} is damaged, or is a part of a larger tensor") from error
        if not np.isfinite(values := values.astype(np.float32)).all():
            raise _Unusable(f"{name} holds values that are not finite")
        return values


def _index(archive_path: Path, stack: contextlib.ExitStack) -> Tensors:
    try:
        file = stack.enter_context(archive_path.open("rb"))
    except OSError as error:
        raise _Unusable(str(error.strerror).lower()) from error
    if file.read(2) != b"PK":
        raise _Unusable("it is not a file that torch.save of PyTorch 1.6 or later wrote")
    try:
        return Tensors(stack.enter_context(zipfile.ZipFile(file)))
    except _ZIP_ERRORS as error:
        raise _Unusable("it is cut short or damaged. Download it again") from error


@contextlib.contextmanager
def open_tensors(path: Path) -> Iterator[Tensors]:
    """Any fault of the file, here or in `Tensors.read`, becomes a StoreError that names it."""
    try:
        with contextlib.ExitStack() as stack:
            yield _index(path, stack)
    except _Unusable as cause:
        raise StoreError(f"Cannot read weights from {path}: {cause}.") from None
