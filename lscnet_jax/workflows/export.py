"""Taking a model away: as a bundle, as StableHLO or as ONNX."""

import importlib.util
import json

from lscnet_jax import trained
from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.store.bundle import write_bundle
from lscnet_jax.store.files import PathLike, as_path, write_whole

_BY_SUFFIX = {".onnx": "onnx", ".stablehlo": "stablehlo"}


def export(
    workdir: PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    float16: bool = False,
) -> str:
    """Write a work folder's or a bundle's model to `out`, which must not exist. Returns its path.

    `format` is `bundle`, `stablehlo` or `onnx`; by default it follows the extension of `out`.
    """
    path = as_path(out)
    format = format or _BY_SUFFIX.get(path.suffix.lower(), "bundle")
    if format not in ("bundle", *_BY_SUFFIX.values()):
        raise ConfigError(f"The format is bundle, stablehlo or onnx, not {format}.")
    model = trained.load_model(workdir)
    if format == "bundle":
        write_bundle(path, model, float16=float16)
        return str(path)
    if float16:
        raise ConfigError("--float16 is for bundles only.")
    beside = path.with_name(f"{path.name}.json")
    for taken in (path, beside) if format == "stablehlo" else (path,):
        if taken.exists():
            raise StoreError(f"{taken} already exists. Remove it, or choose another --out.")
    if format == "onnx" and not importlib.util.find_spec("onnx"):
        raise ConfigError("ONNX export needs the onnx extra: pip install onnx onnxruntime")

    from lscnet_jax.exporting import program

    if format == "onnx":
        from lscnet_jax.exporting.onnx_model import to_onnx

        write_whole(path, to_onnx(model))
    else:
        write_whole(path, program.to_stablehlo(model))
        write_whole(beside, json.dumps(program.description(model), indent=2) + "\n")
    return str(path)
