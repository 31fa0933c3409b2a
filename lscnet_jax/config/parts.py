"""A researcher's own parts: a network, a feature function, an augmentation or an optimiser.

The user writes `FILE.py:NAME` or `package.module:NAME`, or passes the object. Settings hold it as
`PLACE:NAME@CHECKSUM`, with no folder. That name alone runs no file: `find` gives only what the
user has named in this process, or has installed.
"""

import contextlib
import importlib
import importlib.util
import inspect
import logging
import os
import re
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import xxhash

from lscnet_jax.config.definitions import checksum_of
from lscnet_jax.errors import ConfigError, LscnetError, nearest_hint

Code = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
"""Python files, or folders of them, that the user allows a stored model to run."""
_NAME = re.compile(r"(?P<place>.+\.py|\w+(\.\w+)*):(?P<symbol>\w+)(@(?P<checksum>[0-9a-f]{8}))?")


class Part(NamedTuple):
    value: object
    folder: Path | None
    """Where another process finds its file or package."""
    place: str


_parts: dict[str, Part] = {}
_allowed: list[Path] = []


def is_part(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def is_pinned(text: str) -> bool:
    """Whether a part's name has its checksum, as every stored one has."""
    return bool((match := _NAME.fullmatch(text)) and match["checksum"])


def without_checksums(text: str) -> str:
    """Text with the parts in it named as the user wrote them."""
    return re.sub(r"(:\w+)@[0-9a-f]{8}", r"\1", text)


@contextlib.contextmanager
def running(what: object) -> Iterator[None]:
    """Report a failure of the user's code, which may fail in any way, as theirs."""
    try:
        yield
    except LscnetError:
        raise
    except Exception as error:
        raise ConfigError(f"{what} failed with {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def importing_from(folder: Path | None) -> Iterator[None]:
    """Let code import its neighbours, as a script can."""
    added = [str(folder)] if folder else []
    sys.path[:0] = added
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)


def run_file(path: Path) -> ModuleType:
    """A Python file as a module. The same text is run once."""
    path, text = path.resolve(), path.read_bytes()
    name = f"lscnet_file_{xxhash.xxh3_64_hexdigest(os.fsencode(path) + text)}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            with running(path), importing_from(path.parent):
                exec(compile(text, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _load(place: str, folder: Path | None) -> ModuleType:
    if not place.endswith(".py"):
        with running(f"Importing {place}"), importing_from(folder):
            return importlib.import_module(place)
    path = (folder or Path.cwd()) / Path(place).expanduser()
    if not path.is_file():
        raise ConfigError(f"There is no file {path}.")
    return run_file(path)


def _register(module: ModuleType, symbol: str) -> str:
    if not callable(value := getattr(module, symbol, None)):
        names = [name for name, each in vars(module).items() if callable(each)]
        raise ConfigError(f"{module.__file__} defines no {symbol}. {nearest_hint(symbol, names)}")
    path = Path(module.__file__ or "")
    if module.__package__:
        place, depth = module.__name__, module.__name__.count(".") + (path.stem == "__init__")
        folder = path.parents[depth]
    else:
        place, folder = path.name, path.parent
    home = sys.modules.get(getattr(value, "__module__", ""))
    own_name = getattr(value, "__name__", symbol)
    if home and getattr(home, own_name, None) is value and inspect.getsourcefile(home):
        path, symbol_there = Path(home.__file__ or ""), own_name  # It was imported from there.
    else:
        symbol_there = symbol
    name = f"{place}:{symbol}@{checksum_of(path, symbol_there)}"
    # A script must not run a second time, so its parts travel to other processes by value.
    _parts[name] = Part(value, None if module.__name__ == "__main__" else folder, place)
    return name


def name_of(value: Callable[..., object]) -> str:
    """The name of a class or function that the user passed."""
    module, symbol = sys.modules.get(value.__module__), getattr(value, "__name__", "")
    if not module or not getattr(module, "__file__", None) or vars(module).get(symbol) is not value:
        raise ConfigError(
            f"{value!r} must be a class or function at the top level of a Python file, so that "
            "it can be found again. For anything else, give it a name there: 'FILE.py:NAME'."
        )
    return _register(module, symbol)


def pin(text: str, folder: Path | None = None) -> str:
    """Load a part that the user wrote, from `folder` or else the current one. Returns its name."""
    if not (match := _NAME.fullmatch(text)) or match["checksum"]:
        return text
    place = match["place"]
    return _register(_load(place, folder if _holds(folder, place) else Path.cwd()), match["symbol"])


def pin_all[Nested](value: Nested, folder: Path | None = None) -> Nested:
    """Settings or a study, with every part in it pinned."""
    pinned: object = value
    if isinstance(value, Mapping):
        pinned = {key: pin_all(each, folder) for key, each in value.items()}
    elif isinstance(value, list | tuple):
        pinned = [pin_all(each, folder) for each in value]
    elif isinstance(value, str):
        pinned = pin(value, folder)
    return typing.cast(Nested, pinned)


def _holds(folder: Path | None, place: str) -> bool:
    top = place if place.endswith(".py") else place.partition(".")[0]
    return folder is not None and any((folder / name).exists() for name in (top, f"{top}.py"))


def allow(code: Code) -> None:
    """Let stored models use these files, or the files and packages in these folders."""
    for each in [code] if isinstance(code, str | os.PathLike) else code or []:
        if not (path := Path(each).expanduser().resolve()).exists():
            raise ConfigError(f"--code {each} is no file or folder.")
        _allowed.insert(0, path)


def _is_installed(module: str) -> bool:
    """Importable, and neither Python's own, a program's entry point, nor just lying here."""
    top, *below = module.split(".")
    if top in sys.stdlib_module_names or "__main__" in (top, *below):
        return False
    spec = importlib.util.find_spec(top)
    if not spec or not spec.origin:
        return False
    origin = Path(spec.origin).resolve()
    root = origin.parents[1] if spec.submodule_search_locations else origin.parent
    return root not in (Path.cwd().resolve(), Path(sys.path[0]).resolve())


def _permitted_module(place: str, symbol: str) -> ModuleType | None:
    if Path(place).name != place:
        return None
    for path in _allowed:
        if path.is_dir() and _holds(path, place):
            return _load(place, path)
        if path.is_dir() and path.name == place.partition(".")[0]:
            return _load(place, path.parent)
        if path.is_file() and hasattr(module := run_file(path), symbol):
            return module
    module_name = place.removesuffix(".py")
    return _load(module_name, None) if _is_installed(module_name) else None


def find(name: str) -> Callable[..., object]:
    """The part of this name, if the user has named its code or has it installed."""
    if name not in _parts:
        match = _NAME.fullmatch(name)
        if not match or not (module := _permitted_module(match["place"], match["symbol"])):
            raise ConfigError(
                f"This needs your own code, {without_checksums(name)}, and a stored model runs "
                "none by itself. Name its file or folder with --code, or install its package."
            )
        found = _register(module, match["symbol"])
        if not found.endswith(name[name.rfind("@") :]):
            logging.getLogger("lscnet_jax").warning(
                "%s has been edited since it was used for this model.", without_checksums(name)
            )
        _parts[name] = _parts[found]
    return _parts[name].value  # pyright: ignore[reportReturnType]


def for_workers() -> dict[str, Part]:
    """What `adopt` needs in another process."""
    return {
        name: each._replace(value=None) if each.folder else each for name, each in _parts.items()
    }


def adopt(parts: dict[str, Part]) -> None:
    """Take over another process's parts. Those in files are loaded when first needed."""
    for name, part in parts.items():
        if part.folder:
            _allowed.append(part.folder / part.place if part.place.endswith(".py") else part.folder)
        else:
            _parts[name] = part
