"""Files as recorders, taggers and cameras really leave them."""

import errno
import io
import os
import struct
import sys

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax.audio import libsndfile, packets
from lscnet_jax.audio.decoders import decode
from lscnet_jax.audio.finding import find_audio
from lscnet_jax.audio.recording import Recording
from lscnet_jax.errors import AudioError, ConfigError

RATE = 32000
ID3V2 = b"ID3\3\0\0\0\0\x20\0" + bytes(4096)
ID3V1 = b"TAG" + b"title".ljust(125)
APE = b"x" * 3000 + b"APETAGEX" + struct.pack("<4I8x", 2000, 3032, 1, 0)


def sweep(seconds=4.0, rate=RATE):
    """No two moments of it are alike, so a shift in time shows."""
    time_s = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 + 20 * time_s) * time_s)).astype("f")


PCM = (sweep() * 32768).astype(np.int16)
SOUND = PCM / np.float32(32768)


def saved(samples=PCM, form="WAV", subtype=None, rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=form)
    return file.getvalue()


def encoded(form, codec, samples=SOUND, rate=RATE, video_s=0, layout="mono", **options):
    with av.open(file := io.BytesIO(), "w", format=form, options=options) as container:
        if video_s:
            video = container.add_stream("flv" if form == "flv" else "mpeg4", 25)
            video.cctx.width = video.cctx.height = 16
        audio = codec and container.add_stream(codec, rate, layout=layout, bit_rate=64000)
        for number in range(25 * video_s):
            picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
            picture.pts = number
            container.mux(video.encode(picture))
        if audio:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.rate, frame.pts = rate, 0
            container.mux([*audio.encode(frame), *audio.encode(None)])
    return file.getvalue()


def heard(recording):
    return recording.samples(RATE)[0]


def refusal(recording):
    with pytest.raises(AudioError) as error:
        heard(recording)
    return str(error.value)


@pytest.fixture
def opened(tmp_path):
    def write(content, *times):
        path = tmp_path / f"{hash(content):x}"
        if not path.exists():
            path.write_bytes(content)
        return Recording.from_file(str(path), *times)

    return write


SIZE_FIELDS = {  # What comes before the field, its distance from there, and its type.
    "WAV": (b"data", 4, "<I"),
    "RF64": (b"ds64", 16, "<Q"),
    "W64": (b"data", 16, "<Q"),
    "AIFF": (b"SSND", 4, ">I"),
    "CAF": (b"data", 4, ">Q"),
    "AU": (b".snd", 8, ">I"),
}
WRONG_SIZES = {
    "zero": lambda size: 0,
    "stale": lambda size: size // 5,
    "over": lambda size: size + 44,
    "arecord": lambda size: 2**31,
    "sox": lambda size: 0x7FFFF000,
    "all-ones": lambda size: -1,
}


def resized(content, form, change):
    marker, distance, kind = SIZE_FIELDS[form]
    at, content = content.index(marker) + distance, bytearray(content)
    [size] = struct.unpack_from(kind, content, at)
    struct.pack_into(kind, content, at, change(size) % 256 ** struct.calcsize(kind))
    return bytes(content)


def chunk(name, size=5000):
    return name + struct.pack("<I", size) + b"x" * size + bytes(size % 2)


@pytest.mark.parametrize("wrong", WRONG_SIZES)
@pytest.mark.parametrize("form", SIZE_FIELDS)
def test_a_wrong_size_loses_nothing(opened, form, wrong):
    content = resized(saved(form=form), form, WRONG_SIZES[wrong])
    np.testing.assert_array_equal(heard(opened(content)), SOUND)
    np.testing.assert_array_equal(heard(opened(content, 3, 3.5)), SOUND[96000:112000])


@pytest.mark.parametrize("form", SIZE_FIELDS)
def test_a_cut_file_is_refused(opened, form):
    assert "truncated" in refusal(opened(saved(form=form)[:-1000]))


@pytest.mark.parametrize("wrong", [None, "zero", "stale", "all-ones"])
@pytest.mark.parametrize(
    "tail",
    [chunk(b"LIST"), chunk(b"guan", 4999) + chunk(b"cue "), chunk(b"id3 "), ID3V1, ID3V2, APE],
    ids=["LIST", "GUANO", "id3", "ID3v1", "ID3v2", "APE"],
)
def test_what_follows_the_samples_is_not_sound(opened, tail, wrong):
    content = resized(saved(), "WAV", WRONG_SIZES[wrong]) if wrong else saved()
    np.testing.assert_array_equal(heard(opened(content + tail)), SOUND)


def test_other_tails_after_a_right_size(opened):
    wave64_chunk = b"levl" + bytes(12) + struct.pack("<Q", 5024) + b"x" * 5000
    tails = [chunk(b"mine"), bytes(50000), b"\1\2\3", chunk(b"LIST")[:3000]]
    for content in [*(saved() + tail for tail in tails), saved(form="W64") + wave64_chunk]:
        np.testing.assert_array_equal(heard(opened(content)), SOUND)
    assert "several files joined" in refusal(opened(saved() * 2))


def test_a_wav_file_past_4_gib_is_read_to_its_end(tmp_path):
    with (path := tmp_path / "long.wav").open("wb") as file:
        file.write(resized(saved(), "WAV", lambda _: -1)[:44])
        file.seek(44 + 70_000 * RATE * 2)  # A sparse file.
        file.write(PCM.tobytes())
    late = Recording.from_file(str(path), 70_001, 70_002)
    np.testing.assert_array_equal(heard(late), SOUND[RATE : 2 * RATE])


@pytest.mark.parametrize("form", ["WAV", "FLAC", "OGG", "MP3"])
def test_tags_and_padding_change_nothing(opened, form):
    clean = saved(form=form)
    expected = heard(opened(clean))
    for content in (ID3V2 + clean, ID3V2 * 2 + clean + APE + ID3V1, clean + bytes(700)):
        np.testing.assert_array_equal(heard(opened(content)), expected)


def test_flac_of_unknown_length(opened):
    piped = bytearray(saved(form="FLAC"))
    piped[22:26] = bytes(4)
    np.testing.assert_array_equal(heard(opened(bytes(piped) + ID3V1)), SOUND)
    np.testing.assert_array_equal(heard(opened(bytes(piped), 3, 3.5)), SOUND[96000:112000])
    assert "truncated" in refusal(opened(bytes(piped[:-5000])))


JOINABLE = {
    "vorbis": lambda rate: saved(sweep(rate=rate), "OGG", rate=rate),
    "opus": lambda rate: encoded("ogg", "libopus", sweep(rate=rate), rate),
    "mp3": lambda rate: encoded("mp3", "mp3", sweep(rate=rate), rate),
    "vbr-mp3": lambda rate: saved(sweep(rate=rate), "MP3", rate=rate) + ID3V1,
    "bare-mp3": lambda rate: encoded("mp3", "mp3", sweep(rate=rate), rate, write_xing="0"),
    "aac": lambda rate: (
        ID3V2
        + encoded(
            "adts", "aac", sweep(rate=rate), rate, layout="mono" if rate > 24000 else "stereo"
        )
    ),
}


@pytest.mark.parametrize("second_rate", [48000, 24000])
@pytest.mark.parametrize("kind", JOINABLE)
def test_joined_files_are_read_whole(opened, kind, second_rate):
    content = JOINABLE[kind](48000) + JOINABLE[kind](second_rate)
    whole = heard(opened(content))
    assert len(whole) / RATE == pytest.approx(8, abs=0.2)
    spectrum = abs(np.fft.rfft(whole[-RATE:]))
    assert 315 < spectrum.argmax() < 365
    for start_s in (3.5, 6.5):
        part = heard(opened(content, start_s, start_s + 1))
        expected = whole[int(start_s * RATE) :][:RATE]
        np.testing.assert_allclose(part[200:-200], expected[200:-200], atol=0.02)


@pytest.mark.parametrize("kind", ["vorbis", "mp3"])
def test_joined_files_whose_last_is_cut_are_refused(opened, kind):
    part = JOINABLE[kind](RATE)
    assert "truncated" in refusal(opened(part + part[: len(part) * 2 // 3]))


@pytest.mark.parametrize("kind", ["mp3", "bare-mp3", "aac"])
def test_a_bad_packet_is_bridged_but_much_damage_is_refused(opened, kind):
    hiss = np.random.default_rng(1).normal(0, 0.1, 4 * RATE).astype("f")
    form, codec = ("adts", "aac") if kind == "aac" else ("mp3", "mp3")
    clean = encoded(form, codec, hiss, **({"write_xing": "0"} if kind == "bare-mp3" else {}))
    expected, middle = heard(opened(clean)), len(clean) // 2
    noise = np.random.default_rng(0).bytes(len(clean) // 3)

    def overwritten(junk):
        return opened(clean[:middle] + junk + clean[middle + len(junk) :])

    bridged = heard(overwritten(noise[:300]))
    assert len(bridged) == pytest.approx(len(expected), abs=2304)
    np.testing.assert_array_equal(bridged[:RATE], expected[:RATE])
    for junk in (noise, bytes(len(noise))):
        assert "damaged" in refusal(overwritten(junk))


@pytest.mark.parametrize("kind", ["constant", "variable", "headerless"])
def test_mp3_segments_are_exact_and_share_one_count_of_frames(opened, kind):
    audio = sweep(40)
    xing = str(int(kind == "constant"))
    variable = kind == "variable"
    content = saved(audio, "MP3") if variable else encoded("mp3", "mp3", audio, write_xing=xing)
    whole = heard(opened(content))
    before = packets._index.cache_info().misses
    for start_s, end_s in [(17.003, 18), (39, None), (25.5, 27.25), (33.1, 33.2)]:
        expected = whole[round(start_s * RATE) : end_s and round(end_s * RATE)]
        np.testing.assert_array_equal(heard(opened(content, start_s, end_s)), expected)
    assert packets._index.cache_info().misses - before <= 1
    assert "past the file's end" in refusal(opened(content, 38, 45))


VIDEOS = {
    "a.MOV": ("mov", "aac"),
    "a.m4v": ("mp4", "aac"),
    "a.Avi": ("avi", "pcm_s16le"),
    "b.avi": ("avi", "mp3"),
    "a.mkv": ("matroska", "aac"),
    "a.flv": ("flv", "aac"),
    "a.wmv": ("asf", "wmav2"),
    "a.mpg": ("mpeg", "mp2"),
    "a.ts": ("mpegts", "aac"),
    "00001.MTS": ("mpegts", "ac3"),
}


@pytest.mark.parametrize("name", VIDEOS)
def test_videos_are_found_and_heard(tmp_path, opened, name):
    content = encoded(*VIDEOS[name], video_s=6)
    for each in (name, "no-extension"):
        (tmp_path / each).write_bytes(content)
    (tmp_path / "script.ts").write_text("Good: boolean;\n" * 100)
    (tmp_path / "photo.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    assert find_audio(tmp_path) == [name, "no-extension"]
    whole = heard(opened(content))
    assert len(whole) / RATE == pytest.approx(4, abs=0.1)
    assert whole.std() == pytest.approx(SOUND.std(), rel=0.1)
    # Some containers keep time in milliseconds.
    part = heard(opened(content, 3, 3.5))
    errors = [abs(part - whole[96000 + shift :][:16000]).max() for shift in range(-32, 33)]
    assert min(errors) < 0.03
    if not VIDEOS[name][0].startswith("mpeg"):  # MPEG streams state neither length nor size.
        error = refusal(opened(content[: len(content) // 2]))
        assert "truncated" in error or "cut short" in error


def test_a_video_without_sound_is_named(tmp_path):
    (path := tmp_path / "mute.mov").write_bytes(encoded("mov", None, video_s=1))
    assert find_audio(tmp_path) == ["mute.mov"]
    assert "no audio track" in refusal(Recording.from_file(str(path)))


def test_playlists_are_not_followed(tmp_path):
    (tmp_path / "a.ts").write_bytes(encoded("mpegts", "aac"))
    lists = {
        "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\na.ts\n#EXT-X-ENDLIST\n",
        "list.mp3": "ffconcat version 1.0\nfile a.ts\n",
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
        assert "not audio" in refusal(Recording.from_file(str(tmp_path / name)))


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
@pytest.mark.parametrize("form", ["WAV", "MP3"])
@pytest.mark.parametrize("tag", [b"", ID3V2], ids=["plain", "tagged"])
def test_a_path_that_is_not_utf8(tmp_path, form, tag):
    (folder := tmp_path / os.fsdecode(b"caf\xe9,a:b")).mkdir()
    (folder / "a").with_suffix(f".{form}").write_bytes(tag + saved(form=form))
    [name] = find_audio(tmp_path)
    assert len(heard(Recording.from_file(str(tmp_path / name)))) == len(SOUND)


def test_windows_gets_the_path_as_text(tmp_path, monkeypatch):
    (path := tmp_path / "é.wav").write_bytes(saved())
    names, real = [], soundfile.SoundFile
    monkeypatch.setattr(libsndfile, "sys", type("Windows", (), {"platform": "win32"}))
    monkeypatch.setattr(soundfile, "SoundFile", lambda name: names.append(name) or real(name))
    assert sum(map(len, decode(str(path)).blocks)) == len(SOUND)
    assert names == [str(path)]


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the open file in /proc.")
@pytest.mark.parametrize("form", ["WAV", "tagged WAV", "FLAC", "OGG", "MP3", "adts"])
def test_a_failing_read_is_reported_as_that(tmp_path, form):
    noise = np.random.default_rng(0).normal(0, 0.1, 10 * RATE).astype("f")
    if form == "adts":
        content = encoded(form, "aac", noise[: 2 * RATE]) * 20
    else:
        content = ID3V2 * (" " in form) + saved(noise, form.split()[-1]) * (1 + 3 * (form == "MP3"))
    (path := tmp_path / "a").write_bytes(content)
    blocks = decode(str(path)).blocks
    # Reading from a folder fails, so one takes the open file's place.
    folder = os.open(tmp_path, os.O_RDONLY)
    for number in os.listdir("/proc/self/fd"):  # noqa: PTH208
        if os.path.realpath(f"/proc/self/fd/{number}") == str(path):
            os.dup2(folder, int(number))
    os.close(folder)
    with pytest.raises(OSError) as caught:
        list(blocks)
    assert caught.value.errno in (errno.EIO, errno.EISDIR, errno.EINVAL)


@pytest.mark.parametrize(
    "gains", [(1, -1), (1, -0.6), (1, -1, 1), (0, 1, -1), (1, 1, -1, -1)], ids=str
)
def test_channels_that_cancel_are_turned_over(opened, gains):
    late = np.r_[np.zeros(21 * RATE, "f"), SOUND]  # The first block shows nothing.
    audio = late[:, None] * np.float32(gains)
    for each in (opened(saved(audio, subtype="FLOAT")), Recording.from_array(audio, RATE)):
        np.testing.assert_allclose(heard(each), late * np.abs(gains).mean(), atol=1e-6)


def test_the_whole_recording_decides_the_polarity():
    left = np.r_[np.tile(SOUND, 5) / 100, SOUND]
    right = np.r_[-left[: 20 * RATE], SOUND]
    recording = Recording.from_array(np.c_[left, right], RATE)
    np.testing.assert_array_equal(heard(recording), (left + right) / 2)


def test_unsigned_samples_and_lone_clicks_are_turned_over_too():
    click = np.zeros(10 * RATE, int)
    click[1234] = 100
    recording = Recording.from_array((128 + np.c_[click, -click]).astype(np.uint8), RATE)
    np.testing.assert_array_equal(heard(recording), click / 128)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(-0.6, 2), st.floats(-0.2, 0.2), st.integers(0, 99))
def test_ordinary_stereo_is_the_plain_mean(shared, offset, seed):
    left, own = np.random.default_rng(seed).normal(0, 0.1, (2, 3000))
    audio = np.float32([left + offset, shared * left + own - offset])
    for each in (audio, audio.T):
        np.testing.assert_array_equal(heard(Recording.from_array(each, RATE)), audio.sum(0) / 2)


@pytest.mark.parametrize("scale", [32767, 2**23, 2**31])
def test_floats_on_the_scale_of_pcm(opened, scale):
    audio = np.r_[SOUND / 1e5, SOUND]
    content = saved(audio * scale, subtype="FLOAT")
    for each in (opened(content), Recording.from_array(audio * scale, RATE)):
        np.testing.assert_allclose(heard(each), audio, rtol=1e-4)
    np.testing.assert_allclose(heard(opened(content, 0, 1)), audio[:RATE], rtol=1e-4)


def test_quiet_pcm_as_floats_is_scaled_but_loud_floats_are_not():
    quiet = PCM // 1000
    np.testing.assert_array_equal(heard(Recording.from_array(quiet * 1.0, RATE)), quiet / 32768)
    np.testing.assert_array_equal(heard(Recording.from_array(SOUND * 8, RATE)), SOUND * 8)


@pytest.mark.parametrize("shape", [(3, 999), (8, 999), (100, 999), (8, 999, 1)], ids=str)
def test_a_batch_in_one_array_is_refused(shape):
    with pytest.raises(ConfigError, match=r"list of arrays.*\(samples, channels\)"):
        Recording.from_array(np.zeros(shape), RATE)
