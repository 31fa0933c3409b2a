"""Labels and embeddings for files and folders."""

from collections.abc import Sequence

import numpy as np

from lscnet_jax.config import parts
from lscnet_jax.errors import ConfigError
from lscnet_jax.inference.answers import Prediction
from lscnet_jax.inference.classifier import Classifier, Embeddings
from lscnet_jax.store import outputs
from lscnet_jax.system.files import PathLike, as_path, whole_file

Paths = PathLike | Sequence[PathLike]


def predict(
    paths: Paths,
    model: PathLike | None = None,
    *,
    fold: str | None = None,
    threshold: float | None = None,
    closed_set: bool = False,
    code: parts.Code = None,
    cache: PathLike | None = None,
) -> list[Prediction]:
    """Label files and folders with a work folder, a bundle, or by default the bundled model."""
    return Classifier.load(model, fold=fold, code=code, cache=cache).predict(
        paths, threshold=threshold, closed_set=closed_set
    )


def embed(
    paths: Paths,
    model: PathLike | None = None,
    *,
    out: PathLike,
    fold: str | None = None,
    code: parts.Code = None,
    cache: PathLike | None = None,
) -> Embeddings:
    """Write `paths` and `embeddings`, a row a file, to the `.npz` file `out`."""
    if as_path(out).suffix.lower() != ".npz":
        raise ConfigError(f"--out must name an .npz file, not {out}.")
    outputs.refuse_foreign(as_path(out), outputs.is_embeddings)
    result = Classifier.load(model, fold=fold, code=code, cache=cache).embed(paths)
    if result.paths:
        with whole_file(as_path(out)) as file:
            np.savez(file, paths=np.array(result.paths, str), embeddings=result.vectors)
    return result
