"""Taking a model away: as a bundle, as StableHLO or as ONNX."""

import importlib.util
import json

from lscnet_jax.config import parts
from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.inference import loading
from lscnet_jax.store.bundle import write_bundle
from lscnet_jax.system.files import PathLike, as_path, write_whole

_BY_SUFFIX = {".onnx": "onnx", ".stablehlo": "stablehlo"}
# Any other ending is taken as part of a bundle folder's name, as in model-v1.2.
_OTHER_MODEL_SUFFIXES = (
    "bin caffemodel ckpt coreml dlc engine ggml gguf gz h5 hdf5 hef hlo jax joblib json keras lite "
    "litert mar mlir mlmodel mlmodelc mlpackage mnn msgpack ncnn nemo npy npz ort pb pbtxt pickle "
    "pkl plan pt pt2 pte pth ptl rknn safetensors savedmodel tar tf tfjs tfl tflite tgz "
    "torchscript trt weights xml zip"
)
_FORMATS = "bundle (a folder), stablehlo (NAME.stablehlo) and onnx (NAME.onnx)"


def _format_of(suffix: str, asked: str | None) -> str:
    if asked and asked not in ("bundle", *_BY_SUFFIX.values()):
        raise ConfigError(f"There is no format {asked}. The formats are {_FORMATS}.")
    is_plain_file = suffix == ".bin" and asked in _BY_SUFFIX.values()
    if suffix[1:] in _OTHER_MODEL_SUFFIXES.split() and not is_plain_file:
        raise ConfigError(f"export writes no {suffix} files. The formats are {_FORMATS}.")
    if asked and _BY_SUFFIX.get(suffix, asked) != asked:
        raise ConfigError(
            f"--format {asked} contradicts the extension {suffix}. The formats are {_FORMATS}."
        )
    return asked or _BY_SUFFIX.get(suffix, "bundle")


def export(
    workdir: PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    float16: bool = False,
    all_outputs: bool = False,
    code: parts.Code = None,
    cache: PathLike | None = None,
) -> str:
    """Write a work folder's or a bundle's model to `out`, which must not exist. Returns its path.

    `format` is `bundle`, `stablehlo` or `onnx`; by default it follows the extension of `out`.
    A program gives `probabilities`, and with `all_outputs` also `timeline` and `familiarity`.
    """
    parts.allow(code)
    path = as_path(out)
    format = _format_of(path.suffix.lower(), format)
    model = loading.load_model(workdir, cache=cache)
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

        write_whole(path, to_onnx(model, all_outputs))
    else:
        write_whole(path, program.to_stablehlo(model, all_outputs))
        write_whole(beside, json.dumps(program.description(model), indent=2) + "\n")
    return str(path)
