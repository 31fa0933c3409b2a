"""The paper's Figs. 1 and 2 for any audio: the STFT and Mel spectrograms beside their parts."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lscnet_jax.audio.recording import Recording
from lscnet_jax.config import MEL_INPUTS, STFT_INPUTS
from lscnet_jax.config.presets import ConfigLike, load_config
from lscnet_jax.errors import AudioError, ConfigError
from lscnet_jax.features.frontend import front_end
from lscnet_jax.reporting.spectrograms import Panels, draw_parts, narrowed
from lscnet_jax.store import outputs
from lscnet_jax.system.files import PathLike, as_path, write_whole

MAX_FILES = 12
_KINDS = ("png", "svg", "pdf", "jpg")


def plot(
    paths: PathLike | Sequence[PathLike],
    out: PathLike,
    config: ConfigLike = "quick",
    *,
    overrides: Mapping[str, object] | None = None,
    cache: PathLike | None = None,
) -> str:
    """Draw each file's spectrograms and their parts in one picture. Returns its path."""
    settings, target = load_config(config, overrides).features, as_path(out)
    files = [paths] if isinstance(paths, str | os.PathLike) else paths
    if (kind := target.suffix.lower()[1:]) not in _KINDS:
        raise ConfigError(f"--out must end in one of {', '.join(_KINDS)}, unlike {out}.")
    if not 0 < len(files) <= MAX_FILES:
        raise ConfigError(f"One picture holds from 1 to {MAX_FILES} files, not {len(files)}.")
    outputs.refuse_foreign(target, outputs.is_picture)

    def features(file: PathLike, inputs: tuple[str, ...]) -> tuple[np.ndarray, float]:
        front = front_end(dataclasses.replace(settings, inputs=inputs, pool_stft=False))
        reading = Recording.from_file(os.fspath(file)).read(settings.sample_rate_hz)
        picture = narrowed(frames.features for _, frames in front.stream([reading]))
        return picture, reading.facts().seconds

    panels, errors = [], []
    for file in files:
        try:
            (stft, seconds), (mel, _) = features(file, STFT_INPUTS), features(file, MEL_INPUTS)
            panels.append(Panels(Path(file).name, seconds, stft, mel))
        except AudioError as error:
            errors.append(f"{file}: {error}")
    if errors:
        raise AudioError("; ".join(errors))
    write_whole(target, draw_parts(panels, settings, kind))
    return str(target)
