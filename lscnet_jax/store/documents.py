"""Typed JSON documents, each with its format's name and version, and a checksum of the rest."""

import json

import msgspec
from etils import epath

from lscnet_jax.errors import DamagedError, StoreError
from lscnet_jax.features.frames import EXTRACTOR_VERSION
from lscnet_jax.store.migrations import VERSION, upgraded
from lscnet_jax.system.files import digest, write_whole


def write_document(path: epath.Path, kind: str, document: object, *, sync: bool = True) -> None:
    """`document` is a dataclass."""
    content = msgspec.to_builtins(document)
    header = {"format": f"lscnet-{kind}", "version": VERSION, "checksum": digest(content)}
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in (header | content).items())
    write_whole(path, "{\n" + ",\n".join(lines) + "\n}\n", sync=sync)


def read_document[Document](path: epath.Path, kind: str, schema: type[Document]) -> Document:
    """A document's content in today's format, whichever release wrote it."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        raise DamagedError(f"{path} is damaged: it is not JSON.") from None
    if not isinstance(content, dict) or content.pop("format", None) != f"lscnet-{kind}":
        raise DamagedError(f"{path} is damaged, or was not written by lscnet-jax.")
    if not isinstance(found := content.pop("version", None), int) or found < 1:
        raise DamagedError(f"{path} is damaged: it has no format version.")
    if found > VERSION:
        raise StoreError(
            f"{path} has format version {found}, from a newer release; this release reads up to "
            f"version {VERSION}. Upgrade lscnet-jax."
        )
    if content.pop("checksum", None) != digest(content):
        raise DamagedError(f"{path} is damaged or was edited: its checksum does not match.")
    try:
        return msgspec.convert(upgraded(kind, found, content), schema)
    except (msgspec.ValidationError, KeyError) as error:
        raise DamagedError(f"{path} is damaged: {error}.") from None


def check_extractor(found: int, path: epath.Path) -> None:
    """Refuse features, or a model of them, that our front end would not reproduce."""
    if found != EXTRACTOR_VERSION:
        raise StoreError(
            f"{path} was made with version {found} of the feature extractor, and this release has "
            f"version {EXTRACTOR_VERSION}. Upgrade lscnet-jax."
        )
