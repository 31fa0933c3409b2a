import struct

import av
import numpy as np
import pytest

from lscnet_jax.audio.recording import Recording, in_groups
from lscnet_jax.errors import AudioError
from tests.support import write

RATE = 48000


def tone(rate=RATE, seconds=1.0):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype("f")


def read(recording, rate=8000):
    return recording.samples(rate)[0]


def facts(recording):
    return recording.samples(8000)[1]


def write_m4a(path, samples):
    with av.open(str(path), "w", format="ipod") as container:
        stream = container.add_stream(
            "aac", RATE, layout="mono", options={"aac_pns": "0", "b": "256k"}
        )
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


KINDS = [
    *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *(("WAV", "MS_ADPCM"), ("WAV", "IMA_ADPCM"), ("WAVEX", "PCM_24"), ("FLAC", "PCM_16")),
    *(("AIFF", "PCM_16"), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", "MPEG_LAYER_III")),
    ("M4A", "AAC"),
]


def write_kind(path, kind, samples):
    if kind[0] == "M4A":
        return write_m4a(path, samples)
    return write(path, samples, RATE, format=kind[0], subtype=kind[1])


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_every_format_is_read_by_its_content(tmp_path, kind):
    recording = Recording.from_file(str(write_kind(tmp_path / "wrong.WAV", kind, tone())))
    samples = read(recording)
    assert facts(recording).seconds == pytest.approx(1, abs=0.09)
    np.testing.assert_allclose(samples[400:7600], tone(8000)[400:7600], atol=0.04)


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_every_format_is_refused_when_truncated(tmp_path, kind):
    path = write_kind(
        tmp_path / "cut", kind, np.random.default_rng(0).normal(0, 0.1, RATE * 4).astype("f")
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match=r"truncated|cut short"):
        read(Recording.from_file(str(path)))


@pytest.mark.parametrize("kind", [("WAV", "PCM_16"), ("MP3", "MPEG_LAYER_III"), ("M4A", "AAC")])
def test_a_segment_is_that_part_of_the_file(tmp_path, kind):
    path = str(
        write_kind(
            tmp_path / "long", kind, tone(seconds=6) * np.linspace(0, 1, 6 * RATE, dtype="f")
        )
    )
    whole, part = (read(Recording.from_file(path, *times), RATE) for times in ((), (3.5, 4.25)))
    np.testing.assert_allclose(part, whole[168000:204000], atol=2e-3)
    with pytest.raises(AudioError, match="past the file's end"):
        read(Recording.from_file(path, 7, 8))


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (11025, 2), (96000, 6)])
def test_any_rate_and_channel_count(tmp_path, rate, channels):
    audio = np.zeros((rate, channels), np.float32)
    audio[:, -1] = tone(rate)
    from_file = Recording.from_file(str(write(tmp_path / "a.wav", audio, rate)))
    pcm = (audio * 32768).astype(np.int16)
    floats = audio.T if channels <= 2 else audio
    for each in (from_file, Recording.from_array(floats, rate), Recording.from_array(pcm, rate)):
        np.testing.assert_allclose(read(each)[99:-99], tone(8000)[99:-99] / channels, atol=1e-3)


def test_a_tag_that_is_not_utf8_does_not_matter(tmp_path):
    path = write(tmp_path / "a.mp3", tone(), RATE)
    frame = b"TIT2\0\0\0\5\0\0\3caf\xe9"
    path.write_bytes(b"ID3\4\0\0\0\0\0\x0f" + frame + path.read_bytes())
    assert len(read(Recording.from_file(str(path)))) == pytest.approx(8000, abs=400)


def test_bad_files_give_their_causes(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio at all")
    write(tmp_path / "nan.wav", np.array([0, np.nan] * 500), subtype="FLOAT")
    write(tmp_path / "none.wav", np.zeros(0))
    causes = {"empty": "empty", "text": "not audio", "nan": "NaN", "none": "no samples"}
    for name, cause in (causes | {"absent": "no such file"}).items():
        with pytest.raises(AudioError, match=cause):
            read(Recording.from_file(str(tmp_path / f"{name}.wav")))


def test_a_header_that_claims_an_absurd_length_is_refused_unread(tmp_path):
    path = write(tmp_path / "a.flac", tone(8000))
    content = bytearray(path.read_bytes())
    content[21:26] = struct.pack(">BI", content[21] | 0x0F, 2**32 - 1)  # 2^36 - 1 samples.
    path.write_bytes(content)
    reading = Recording.from_file(str(path)).read(8000)
    assert not list(reading)
    with pytest.raises(AudioError, match="past the limit"):
        reading.facts()


def test_a_lossless_copy_has_the_same_fingerprint(tmp_path):
    pcm = (tone() * 32767).astype(np.int16)
    files = [("a.wav", pcm), ("b.flac", pcm), ("c.wav", pcm[1:])]
    a, b, c = (facts(Recording.from_file(str(write(tmp_path / n, x, RATE)))) for n, x in files)
    assert a.fingerprint == b.fingerprint != c.fingerprint


def test_energy_above_the_nyquist_frequency_is_measured():
    t = np.arange(96000) / 96000
    recording = Recording.from_array(np.sin(2e3 * t) / 4 + np.sin(2e5 * t) / 2, 96000)
    assert facts(recording).unheard == pytest.approx(0.8, abs=0.01)


def test_short_segments_of_a_large_file_are_batched_together(tmp_path):
    with (path := tmp_path / "night.wav").open("wb") as file:
        file.truncate(2**25)

    def group_sizes(*times):
        recordings = [Recording.from_file(str(path), *times)] * 4
        return [len(group) for group in in_groups(recordings, 16)]

    assert group_sizes(60, 60.5) == [4]
    assert group_sizes() == group_sizes(0, 3600) == [1, 1, 1, 1]
