"""The system's default microphone, through the optional package sounddevice."""

import contextlib
import importlib
import queue
from collections.abc import Callable, Iterator
from types import ModuleType

import numpy as np

from lscnet_jax.audio.piped import POLL_S, Source
from lscnet_jax.errors import AudioError, ConfigError
from lscnet_jax.system.progress import log

_BLOCK_S = 0.05


def _sounddevice() -> ModuleType:
    try:
        return importlib.import_module("sounddevice")
    except ImportError:
        remedy = "the microphone extra: pip install sounddevice"
    except OSError:
        remedy = "the PortAudio library, which on Debian and Ubuntu is libportaudio2"
    raise ConfigError(
        f"The microphone needs {remedy}. To read a pipe instead, give - as the source."
    )


@contextlib.contextmanager
def open_microphone(rate_hz: int | None, heed_stop: Callable[[], None]) -> Iterator[Source]:
    """At `rate_hz`, or the device's own. `heed_stop` is called while waiting, and may raise."""
    sounddevice = _sounddevice()
    # Audio waits here while the model works, since the device's own buffer is short.
    arrived = queue.SimpleQueue[tuple[np.ndarray, bool]]()

    def keep(samples: np.ndarray, _count: int, _time: object, faults: object) -> None:
        arrived.put((samples.copy(), bool(faults)))

    def blocks() -> Iterator[np.ndarray]:
        while stream.active or not arrived.empty():
            heed_stop()
            try:
                samples, has_gap = arrived.get(timeout=POLL_S)
            except queue.Empty:
                continue
            if has_gap:
                log.warning("The microphone lost some audio, so later times are a little early.")
            yield samples[:, 0]
        raise AudioError("it has stopped, as when it is unplugged")

    try:
        own_hz = rate_hz or round(sounddevice.query_devices(kind="input")["default_samplerate"])
        with sounddevice.InputStream(
            samplerate=own_hz,
            blocksize=round(_BLOCK_S * own_hz),
            channels=1,
            dtype="float32",
            callback=keep,
        ) as stream:
            yield Source(own_hz, blocks())
    except sounddevice.PortAudioError as error:
        raise AudioError(f"it cannot be opened ({error})") from None
