"""Training for the field: each example is a sound laid over a bed, and at times over another."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lscnet_jax.store.catalog import Entry
from lscnet_jax.store.run import Run
from lscnet_jax.tasks.multi import PRESUMED_ABSENT
from lscnet_jax.training.augment import stretched_steps
from lscnet_jax.training.marks import Marks, union

LAYERS = 3
"""The subject, a second sound, and the bed."""
_BACKGROUND_SHARE, _BACKGROUND_SHARE_OF_SOUNDSCAPES = 0.35, 0.1
_ABOVE_BED_DB = (-3.0, 25.0)
_OWN_BED_DB = 8.0  # A sound from the field lies on a bed already, so ours is this much fainter.
_ABOVE_SECOND_DB = (-8.0, 12.0)
_FLOOR_SPREAD_DB = 6.0  # Between two stretches of the field.
_NOISE_PROBABILITY = 0.2
_USUAL_CLIP_S, _LONGEST_EXAMPLE_S = 4.0, 12.0
_SILENT = 1e-12


class Anchors(NamedTuple):
    """Frames to draw from, by weight."""

    frames: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, frames: np.ndarray, total: float = 1, weights: np.ndarray | None = None) -> Anchors:
        weights = np.ones(len(frames)) if weights is None else weights
        return cls(frames, total * weights / max(weights.sum(), _SILENT))

    @classmethod
    def join(cls, parts: Iterable[Anchors], total: float = 1) -> Anchors:
        frames, weights = map(
            np.concatenate, zip(cls(np.zeros(0, int), np.zeros(0)), *parts, strict=True)
        )
        return cls.of(frames, total, weights)


class _Lottery:
    def __init__(self, anchors: Anchors) -> None:
        self._frames, self._totals = anchors.frames, np.cumsum(anchors.weights)
        self.is_empty = not len(self._frames)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        tickets = rng.random(count) * self._totals[-1]
        return self._frames[np.searchsorted(self._totals[:-1], tickets, side="right")]


class Scene(NamedTuple):
    """A batch, with the axes (batch, layer, ...)."""

    clip: np.ndarray
    start: np.ndarray
    gains: np.ndarray
    """In power, for each frame. They are 0 outside an example, and for a layer that is left out."""
    noise: np.ndarray
    """(batch,): the power of steady noise, over that of the loudest frame."""
    truth: np.ndarray
    """(batch, 1, 1 + steps, classes), of the layers together."""


class Scenes:
    def __init__(self, run: Run, clips: np.ndarray, level_db: np.ndarray, steps: int) -> None:
        self._config, self._catalog, self._window = run.config, run.catalog, run.window_frames
        self._steps, self._background = steps, run.untuned_rule.background
        self._frame_s = run.config.features.frame_seconds
        self._marks = Marks(run.catalog, clips, level_db, self._frame_s, self._background)
        self._is_example = np.array([self._is_clean(entry) for entry in run.catalog.entries])
        self._is_unchecked = np.array([self._is_site(entry) for entry in run.catalog.entries])
        audible = [clip for clip in clips.tolist() if not run.catalog.entries[clip].silent]
        sounds, others = self._sounds(audible or clips.tolist()), self._other_sounds(audible)
        share = (
            _BACKGROUND_SHARE_OF_SOUNDSCAPES if self._marks.are_soundscapes else _BACKGROUND_SHARE
        )
        subjects = Anchors.join([Anchors.join([sounds], 1 - share), Anchors.join([others], share)])
        if not len(subjects.frames):
            subjects = Anchors.of(self._marks.first_frame[clips])
        self._subjects, self._beds = _Lottery(subjects), _Lottery(self._bed_frames(audible))

    def _foreground(self, entry: Entry) -> list[int]:
        return [label for label in entry.labels if label != self._background]

    def _is_site(self, entry: Entry) -> bool:
        """Whether a clip is long background, which may hold sounds that nobody has marked."""
        is_long = entry.frames * self._frame_s > _LONGEST_EXAMPLE_S
        return is_long and entry.events is entry.absent is None and not self._foreground(entry)

    def _is_clean(self, entry: Entry) -> bool:
        """Whether a clip is a sound by itself, and not a stretch of the field."""
        is_field = self._marks.are_soundscapes or self._is_site(entry)
        return entry.events is entry.absent is None and not is_field

    def _sounds(self, clips: list[int]) -> Anchors:
        """Where the classes sound. Within a class, each event or clip counts alike."""
        marks, by_class = self._marks, [list[Anchors]() for _ in self._catalog.classes]
        for clip in clips:
            if (entry := self._catalog.entries[clip]).events is None:
                for label in self._foreground(entry):
                    by_class[label].append(Anchors.of(marks.loud_frames(clip)))
            for start_s, end_s, label in entry.events or ():
                by_class[label].append(Anchors.of(marks.frames_between(clip, start_s, end_s)))
        # Not quite evenly, or a class's two examples would be learned by heart.
        exponent = 0.25 if self._config.train.balance_classes else 1
        return Anchors.join(Anchors.join(own, len(own) ** exponent) for own in by_class)

    def _other_sounds(self, clips: list[int]) -> Anchors:
        """Where none sounds. The louder frames are preferred, where somebody has listened."""
        marks, parts = self._marks, []
        for clip in clips:
            entry = self._catalog.entries[clip]
            if entry.events is None and self._foreground(entry):
                continue
            frames = marks.frames_without_events(clip)
            is_checked = (
                entry.events is not None or entry.absent is not None or self._is_example[clip]
            )
            weights = 10 ** (marks.level_db[frames] / 20) if is_checked else None
            share = max(len(frames) * self._frame_s / _USUAL_CLIP_S, 1) ** 0.5
            parts.append(Anchors.of(frames, share, weights))
        return Anchors.join(parts)

    def _bed_frames(self, clips: list[int]) -> Anchors:
        entries = ((clip, self._catalog.entries[clip]) for clip in clips)
        frames = [
            self._marks.calm_frames(clip, self._window)
            if self._is_unchecked[clip]
            else self._marks.frames_without_events(clip)
            for clip, entry in entries
            if entry.events is not None or (entry.absent is None and not self._foreground(entry))
        ]
        return Anchors.join(Anchors.of(own, len(own)) for own in frames)

    def _crops(
        self, anchors: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Clips and first frames that hold the anchors, and whether silence surrounds each clip."""
        clips = np.searchsorted(self._marks.first_frame, anchors, side="right") - 1
        places = (rng.uniform(0.1, 0.9, anchors.shape) * self._window).astype(int)
        starts, slack = (
            anchors - self._marks.first_frame[clips] - places,
            self._catalog.frames[clips] - self._window,
        )
        is_alone = self._is_example[clips] & (np.arange(LAYERS) < LAYERS - 1)[None]
        return clips, np.where(is_alone | (slack < 0), starts, starts.clip(0, slack)), is_alone

    def _levels(
        self, subjects: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each layer's power over the subject's, and that of the steady noise."""
        augment, count = self._config.augment, len(subjects)
        own_bed_db = _OWN_BED_DB * ~self._is_example[subjects]
        bed, noise = 10 ** (-(rng.uniform(*_ABOVE_BED_DB, (2, count)) + own_bed_db[None]) / 10)
        second = 10 ** (-rng.uniform(*_ABOVE_SECOND_DB, count) / 10)
        has_second = rng.random(count) < augment.mix_probability * (augment.mixing != "none")
        has_bed = rng.random(count) < augment.overlay_probability
        is_noise = self._beds.is_empty | (rng.random(count) < _NOISE_PROBABILITY)
        layers = [np.ones(count), second * has_second, bed * has_bed * ~is_noise]
        return np.stack(layers, axis=1), noise * has_bed * is_noise

    def _gains(
        self, clips: np.ndarray, power: np.ndarray, levels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """What brings each layer to its level. A layer is as loud as its loud frames.

        Two stretches of the field are matched by their floors, or one's hiss would bury the
        other's faint calls.
        """
        loudness = np.square(power).sum(axis=2) / np.maximum(power.sum(axis=2), _SILENT**2)
        floor = np.quantile(power, 0.25, axis=2)
        is_field = ~self._is_example[clips] & (floor > _SILENT)
        by_floor = is_field & is_field[:, :1]
        spread = 10 ** (rng.uniform(-1, 1, levels.shape) * _FLOOR_SPREAD_DB / 10)
        wanted = np.where(by_floor, (levels > 0) * spread * floor[:, :1], levels * loudness[:, :1])
        own = np.maximum(np.where(by_floor, floor, loudness), _SILENT)
        gains = np.where(loudness > _SILENT, wanted / own, 0)
        gains[:, 0] = 1
        return gains

    def _truth(self, clips: np.ndarray, frames: np.ndarray, is_heard: np.ndarray) -> np.ndarray:
        is_layer_heard = is_heard.any(axis=2)
        frames, is_heard = (each.reshape(-1, self._window) for each in (frames, is_heard))
        by_layer = self._marks.truth(clips.ravel(), frames, is_heard, self._steps)
        truth = union(by_layer.reshape(*clips.shape, *by_layer.shape[1:]), axis=1)
        if self._background is not None:
            truth[..., self._background] = np.choose(union(truth, axis=-1) + 1, [-1, 1, 0])
        is_unchecked = (self._is_unchecked[clips] & is_layer_heard)[:, : LAYERS - 1]
        truth[is_unchecked.any(axis=1).reshape(-1, 1, 1) & (truth == 0)] = PRESUMED_ABSENT
        return truth[:, None]

    def draw(self, rng: np.random.Generator, stretch: np.ndarray) -> Scene:
        """`stretch` holds each example's draw for its change of speed."""
        count, beds = len(stretch), self._subjects if self._beds.is_empty else self._beds
        anchors = [each.draw(rng, count) for each in (self._subjects, self._subjects, beds)]
        clips, starts, is_alone = self._crops(np.stack(anchors, axis=1), rng)
        steps = stretched_steps(stretch[:, None, None], self._config.augment, self._window, np)
        within, lengths = starts[..., None] + steps, self._catalog.frames[clips][..., None]
        is_inside = ~is_alone[..., None] | ((within >= 0) & (within < lengths))
        frames = self._marks.first_frame[clips][..., None] + within % lengths
        levels, noise = self._levels(clips[:, 0], rng)
        power = 10 ** (self._marks.level_db[frames].astype(float) / 10) * is_inside
        gains = (self._gains(clips, power, levels, rng)[..., None] * is_inside).astype(np.float32)
        return Scene(
            clips, starts, gains, noise.astype(np.float32), self._truth(clips, frames, gains > 0)
        )
