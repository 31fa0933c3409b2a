import contextlib
import io
import itertools
import json
import os
import signal
import struct
import subprocess
import sys
import threading
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile

import lscnet_jax
from lscnet_jax import cli
from lscnet_jax.audio.piped import read_pipe
from lscnet_jax.errors import AudioError
from tests import support
from tests.support import RATE, sound

STEREO = np.random.default_rng(0).uniform(-0.5, 0.5, (701, 2))
PAUSE = np.zeros(RATE, np.float32)
SCENE = np.concatenate([PAUSE, sound("tone", 99, 1.5), PAUSE, sound("hiss", 99, 2)])
PCM = (SCENE * 32767).astype("<i2")
TONE = PCM[RATE : 2 * RATE].tobytes()


def encoded(samples, subtype="PCM_16", kind="WAV", rate=RATE):
    soundfile.write(content := io.BytesIO(), samples, rate, subtype, format=kind)
    return content.getvalue()


def decoded(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def with_size(wav, size):
    at = wav.index(b"data") + 4
    return wav[:at] + struct.pack("<I", size) + wav[at + 4 :]


def piped(content, rate=None, sizes=(1, 2, 7, 333)):
    """The rate and samples read from a pipe that gets its next few bytes only once it is empty."""
    reader, writer = os.pipe()
    rest, counts = io.BytesIO(content), itertools.cycle(sizes)
    with mock.patch("time.sleep"), os.fdopen(reader), os.fdopen(writer, "wb", buffering=0) as pipe:

        def feed():
            if not pipe.closed and not pipe.write(rest.read(next(counts))):
                pipe.close()

        rate_hz, blocks = read_pipe(reader, rate, feed)
        return rate_hz, np.concatenate(list(blocks))


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
def test_a_wav_stream_reads_as_its_file_whatever_size_it_claims(subtype, kind):
    wav = encoded(STEREO, subtype, kind, 44100)
    for content in (wav, *(with_size(wav, size) for size in (0, 101, 2**31 - 1, 2**32 - 1))):
        rate_hz, samples = piped(content)
        assert rate_hz == 44100
        np.testing.assert_array_equal(samples, decoded(wav))


@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_metadata_and_further_headers_are_not_heard(subtype):
    wav = encoded(STEREO[:, 0], subtype)
    _, samples = piped(wav + b"LIST\5\0\0\0INFO!\0" + wav + wav + b"id3 \4\0\0\0abcd")
    np.testing.assert_array_equal(samples, np.tile(decoded(wav), 3))


def test_raw_pcm_with_an_odd_byte_at_each_end():
    values = (STEREO[:, 0] * 32768).astype("<i2")
    rate_hz, samples = piped(values.tobytes() + b"\1", 16000, sizes=(3, 101))
    assert rate_hz == 16000
    np.testing.assert_array_equal(samples, values / 32768)


@pytest.mark.parametrize(
    ("content", "rate", "cause"),
    [
        (bytes(100), None, "give --rate"),
        (b"", None, "empty"),
        (encoded(STEREO, kind="FLAC"), RATE, "neither WAV nor raw"),
        (encoded(STEREO, "IMA_ADPCM"), None, "compressed"),
        (encoded(STEREO)[:30], None, "within its WAV header"),
        (encoded(STEREO) + encoded(STEREO, rate=16000), None, "rate changes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(content, rate, cause):
    with pytest.raises(AudioError, match=cause):
        piped(content, rate)


@pytest.fixture(scope="module")
def model(workdir):
    return ["--model", str(workdir), "--fold", "1"]


@pytest.fixture(scope="module")
def expected(workdir):
    events = lscnet_jax.Classifier.load(workdir, fold=1).timeline(PCM, sample_rate_hz=RATE).events
    assert {"tone", "hiss"} <= {event.label for event in events}
    return [event[:3] for event in events]


def ended(lines):
    """The events, each of which must have had one line for its start before that of its end."""
    sounding, events = {}, []
    for line in map(json.loads, lines):
        if line["event"] == "start":
            assert "end_s" not in line and line["label"] not in sounding
            sounding[line["label"]] = line["start_s"]
        else:
            events.append((sounding.pop(line["label"]), line["end_s"], line["label"]))
            assert line["start_s"] == events[-1][0]
    assert not sounding
    return sorted(events)


def test_files_and_named_pipes_give_the_timelines_events(model, expected, capsys):
    support.write("a.flac", PCM)
    Path("a.raw").write_bytes(PCM.tobytes())
    os.mkfifo("fifo")
    wav = with_size(encoded(np.column_stack([PCM, PCM]) / 32768, "FLOAT"), 0)
    threading.Thread(target=Path("fifo").write_bytes, args=[wav], daemon=True).start()
    for source in (["a.flac"], ["a.raw", "--rate", RATE], ["fifo"]):
        lines = support.run_command(["listen", *source, *model]).splitlines()
        assert ended(lines) == expected
    assert cli.run(["listen", "b.wav", *model]) == 2
    assert "b.wav: no such file" in capsys.readouterr().err


def test_ctrl_c_ends_the_open_event_and_exits_0(model):
    with support.launch("listen", "-", "--rate", RATE, *model, stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(TONE)
        process.stdin.flush()
        first = process.stdout.readline()  # It comes while the pipe is still open.
        process.send_signal(signal.SIGINT)
        assert [label for *_, label in ended([first, *process.stdout])] == ["tone"]
        assert process.wait(60) == 0
        assert process.stderr.read() == f"Listening to standard input at {RATE} Hz.\n"


def test_sigterm_in_the_middle_of_a_block_loses_no_event(workdir):
    Path("a.raw").write_bytes(TONE)
    notices = []

    def announce(notice):
        signal.raise_signal(signal.SIGTERM)
        notices.append((notice.label, notice.end_s))

    with pytest.raises(KeyboardInterrupt):
        lscnet_jax.listen("a.raw", workdir, fold="1", rate=RATE, announce=announce)
    assert notices == [("tone", None), ("tone", 1)]


def test_a_reader_that_has_gone_is_no_error(model, capsys):
    Path("a.raw").write_bytes(TONE)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, contextlib.redirect_stdout(pipe):
        assert cli.run(["listen", "a.raw", "--rate", str(RATE), "--quiet", *model]) == 0
    assert not capsys.readouterr().err


class Microphone:
    """Stands for `sounddevice.InputStream`. It plays the scene through one buffer, and stops."""

    active = False

    def __init__(self, samplerate, blocksize, channels, dtype, callback):
        assert samplerate == RATE
        buffer = np.zeros((blocksize, channels), dtype)
        for block in (PCM / 32768).reshape(-1, blocksize):
            buffer[:, 0] = block
            callback(buffer, blocksize, None, 0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


def test_a_microphone_is_heard_until_it_is_unplugged(model, expected, monkeypatch, capsys):
    sounddevice = types.SimpleNamespace(
        InputStream=Microphone,
        PortAudioError=BlockingIOError,
        query_devices=lambda kind: {"default_samplerate": float(RATE)},
    )
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice)
    assert cli.run(["listen", *model]) == 2
    out, err = capsys.readouterr()
    assert ended(out.splitlines()) == expected and "the microphone: it has stopped" in err

    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert cli.run(["listen", *model]) == 2
    assert "pip install sounddevice" in capsys.readouterr().err
