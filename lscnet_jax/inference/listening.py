"""Running a model over recordings: read, featurised and scored in groups, on threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lscnet_jax.audio.finding import expand
from lscnet_jax.audio.recording import MOSTLY_UNHEARD, AudioFacts, Reading, Recording, in_groups
from lscnet_jax.config import FeatureConfig
from lscnet_jax.errors import AudioError, ConfigError
from lscnet_jax.features.frontend import front_end
from lscnet_jax.inference.scoring import Scorer
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log, progress
from lscnet_jax.system.workers import ordered_map
from lscnet_jax.tasks.window_scores import WindowScores

_ALL_BUT_UNHEARD = 0.9
_GROUP_CLIPS = 32
Audio = PathLike | np.ndarray | Sequence[PathLike | np.ndarray]


class Named(NamedTuple):
    path: str | None
    """None for an array."""
    recording: Recording


class Listener[Result](Protocol):
    """Takes one recording's windows as they come, and makes something of them."""

    def add(self, windows: WindowScores, /) -> None: ...

    def finish(self, path: str | None, seconds: float, /) -> Result: ...


def recordings_of(audio: Audio, rate_hz: int | None) -> list[Named]:
    if isinstance(audio, str | os.PathLike):
        return [Named(file, Recording.from_file(file)) for file in expand(audio)]
    if not hasattr(audio, "__array__"):
        audio = list(audio)
        if not (audio and isinstance(audio[0], int | float | np.number)):
            return [named for each in audio for named in recordings_of(each, rate_hz)]
    if rate_hz is None:
        raise ConfigError("An array needs its rate: pass sample_rate_hz.")
    return [Named(None, Recording.from_array(np.asarray(audio), round(rate_hz)))]


def _facts(path: str | None, reading: Reading, features: FeatureConfig) -> AudioFacts:
    """Raises `AudioError` for audio that is bad, or that this model all but cannot hear."""
    facts = reading.facts()
    if facts.unheard > MOSTLY_UNHEARD:
        message = (
            f"{facts.unheard:.0%} of its energy lies above {features.sample_rate_hz // 2} Hz, the "
            "highest frequency that this model hears; train one with a higher "
            "features.sample_rate_hz"
        )
        if facts.unheard > _ALL_BUT_UNHEARD:
            raise AudioError(message)
        log.warning("%s: %s.", path or "An array", message)
    return facts


def listen_to[Result](
    named: Sequence[Named],
    scorer: Scorer,
    new_listener: Callable[[], Listener[Result]],
    *,
    embed: bool,
) -> Iterator[tuple[str | None, Result | AudioError]]:
    """Each recording's path and result, in order."""
    features = scorer.blueprint.features
    front, remaining = front_end(features), iter(named)

    def work(group: list[Named]) -> list[tuple[str | None, Result | AudioError]]:
        readings = [each.recording.read(features.sample_rate_hz) for each in group]
        listeners, results = [new_listener() for _ in group], []
        for number, windows in scorer.stream(front.stream(readings), embed=embed):
            listeners[number].add(windows)
        for (path, _), reading, listener in zip(group, readings, listeners, strict=True):
            try:
                results.append(
                    (path, listener.finish(path, _facts(path, reading, features).seconds))
                )
            except AudioError as error:
                results.append((path, error))
        return results

    recordings = in_groups((each.recording for each in named), _GROUP_CLIPS)
    with progress("audio", len(named), "file") as bar:
        for results in ordered_map(
            work, ([next(remaining) for _ in group] for group in recordings)
        ):
            bar.update(len(results))
            yield from results
