import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest

from lscnet_jax.datasets import read_annotated, read_dataset
from lscnet_jax.errors import DataError
from lscnet_jax.reporting.raven import is_selection_table, selection_table
from lscnet_jax.tasks.events import Event
from tests.support import write

RAVEN = "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)|Species"
SEQUENCE = "Selection|Begin Time (s)|End Time (s)|Begin File|File Offset (s)|Species"
TABLE = "path,start,end,label"


def record(path, seconds=10):
    return str(write(path, np.zeros(round(100 * seconds)), 100))


@pytest.fixture
def save(tmp_path):
    """Saves lines beside three recordings of 10 s. A bar stands for a tab."""
    for name in "abc":
        record(tmp_path / f"{name}.wav")

    def save(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines).replace("|", "\t"))
        return str(tmp_path / name)

    return save


def events_in(data, fields=3):
    clips = read_annotated(data, Path()).clips
    return {clip.id: [event[:fields] for event in clip.events] for clip in clips}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.txt", ["1.5|2|barn owl", "\\|100|900", "1.75|4|dog", "\\|50|400"]),
        ("a_labels.txt", ["1,5|2,0|barn owl", "\\|100,0|9,0E+02", "1,75|4|dog", "\\|50|400"]),
        (
            "a.Table.1.selections.txt",
            [
                RAVEN,
                "1|Waveform 1|1|1.5|2|0|22050|barn owl",
                "1|Spectrogram 1|1|1.5|2|100|900|barn owl",
                "2|Spectrogram 1|1|1.75|4|50|400|dog",
                "2|Waveform 1|1|1.75|4|0|22050|",
            ],
        ),
    ],
)
def test_an_annotation_file_finds_its_recording(save, name, lines):
    expected = [(1.5, 2, "barn owl", 100, 900), (1.75, 4, "dog", 50, 400)]
    assert events_in(save(name, *lines), fields=5) == {"a.wav": expected}


@pytest.mark.parametrize(
    "lines",
    [
        ["filename|onset|offset|event_label", "a.wav|1|2|owl", "b.wav|3|4|dog", "c.wav|||"],
        ["a.wav|1|2|owl", "b.wav|3|4|dog", "c.wav"],
        ["c.wav|wood", "a.wav|wood|1|2|owl", "b.wav|wood|3|4|dog"],
        [TABLE, "a.wav,1,2,owl", "b.wav,3,4,dog", "c.wav,,,"],
    ],
)
def test_a_list_names_its_recordings_and_the_empty_ones(save, tmp_path, lines):
    table = save("list.tsv", *lines)
    assert read_dataset(table, tmp_path).task == "events"
    assert events_in(table) == {"a.wav": [(1, 2, "owl")], "b.wav": [(3, 4, "dog")], "c.wav": []}


def test_raven_times_run_on_through_files(save):
    rows = ["1|1|2|a.wav|1|owl", "2|9|10.5|a.wav|9|dog", "3|13|14|b.wav|3|owl"]
    assert events_in(save("all.txt", SEQUENCE, *rows)) == {
        "a.wav": [(1, 2, "owl"), (9, 10, "dog")],
        "b.wav": [(0, 0.5, "dog"), (3, 4, "owl")],
    }


@pytest.mark.parametrize("begins_s", [(1, 11, 21), (1, 1, 1)])
def test_without_offsets_the_files_lengths_show_how_raven_counted(save, begins_s):
    rows = [f"1|{s}|{s + 1}|{name}.wav|owl" for name, s in zip("abc", begins_s, strict=True)]
    table = save("all.txt", SEQUENCE.replace("File Offset (s)|", ""), *rows)
    assert list(events_in(table).values()) == [[(1, 2, "owl")]] * 3


@pytest.mark.parametrize(
    ("name", "lines", "cause"),
    [
        ("a.txt", ["1|2|owl", "9|12|owl"], r"line 2: .*past the end of a\.wav"),
        ("a.txt", ["1|2|owl", "\\|1|2", "4|3|owl"], "line 3: the end .* not after the start"),
        ("a.txt", [RAVEN, "1|Spectrogram 1|1|11|12|0|9|owl"], "line 2: .*past the end"),
        ("a.txt", [RAVEN, "1|Spectrogram 1|1|2|1|0|9|owl"], "line 2: the end"),
        ("x.csv", [TABLE, "a.wav,1,3,owl", "a.wav,2,30,dog"], "line 3: .*past the end"),
        ("x.txt", ["a.wav|1|2|owl", "b.wav||2|owl"], "line 2: .*no start"),
        ("x.txt", ["1|2|owl"], "Name it after its recording"),
        (
            "x.txt",
            [SEQUENCE.replace("File Offset (s)|", ""), "1|1|2|a.wav|owl", "2|21|22|c.wav|owl"],
            "add the measurement 'File Offset",
        ),
        (
            "a.txt",
            [SEQUENCE.replace("Begin File|", ""), "1|1|2|1|owl", "2|11|12|1|owl"],
            "add the measurement 'Begin File",
        ),
        ("x.csv", [f"{TABLE},verdict", "a.wav,1,2,owl,confirmed", "a.wav,3,4,owl,hm"], "line 3"),
    ],
)
def test_what_is_wrong_is_named(save, tmp_path, name, lines, cause):
    with pytest.raises(DataError, match=cause):
        read_dataset(save(name, *lines), tmp_path)


def test_a_folder_uses_the_recordings_that_have_annotation_files(save, tmp_path):
    save("a.txt", "1|2|owl")
    save("b.Table.1.selections.txt", RAVEN)
    save("README.txt", "Recorded in May")
    assert events_in(str(tmp_path)) == {"a.wav": [(1, 2, "owl")], "b.wav": []}
    assert "left out: c.wav" in read_annotated(str(tmp_path), tmp_path).origin.notes[-1]


@pytest.mark.parametrize(
    ("rows", "task"),
    [
        ("a.wav,1,2,owl a.wav,5,8,dog b.wav,1,3,owl", "single"),
        ("a.wav,0,2.01,owl a.wav,2,4,dog b.wav,1,3,owl", "single"),
        ("a.wav,1,2,owl a.wav,5,8,background", "single"),
        (" ".join(f"a.wav,{s / 2},{s / 2 + 1},{'xy'[s // 6]}" for s in range(12)), "single"),
        ("a.wav,1,2,owl a.wav,1,2,dog b.wav,1,3,owl", "multi"),
        ("a.wav,1,3,owl a.wav,2,4,dog b.wav,1,3,owl", "events"),
        ("a.wav,1,2,owl a.wav,5,8,dog", "events"),
        ("a.wav,1,2,owl b.wav,5,8,owl", "events"),
    ],
)
def test_timed_rows_are_segments_where_those_can_be_learned(save, tmp_path, rows, task):
    table = save("x.csv", TABLE, *rows.split())
    assert read_dataset(table, tmp_path).task == task
    for chosen in ("multi", "events") if task == "multi" else ("single", "multi", "events"):
        assert read_dataset(table, tmp_path, task=chosen).task == chosen


def test_events_can_be_learned_as_clips(save, tmp_path):
    track = save("a.txt", "1|3|owl", "1.5|2|dog", "6|7|dog")
    clips = read_dataset(track, tmp_path, task="multi").clips
    assert [(clip.start_s, clip.end_s, clip.labels, clip.events) for clip in clips] == [
        (1, 3, ("dog", "owl"), None),
        (1.5, 2, ("dog", "owl"), None),
        (6, 7, ("dog",), None),
    ]


def test_reviewed_rows_speak_of_their_own_class_and_time_alone(save, tmp_path):
    rows = ["a.wav,1,2,owl,confirmed", "a.wav,1.5,4,'-dog,rejected"]
    rows += ["b.wav,,,dog,relabelled", "b.wav,,,'-owl,rejected"]
    dataset = read_dataset(save("review.csv", f"{TABLE},verdict", *rows), tmp_path)
    assert dataset.task == "multi"
    assert [(clip.id, clip.labels, clip.absent, clip.events) for clip in dataset.clips] == [
        ("a.wav@1-2", ("owl",), (), None),
        ("a.wav@1.5-4", (), ("dog",), None),
        ("b.wav", ("dog",), ("owl",), None),
    ]


@pytest.mark.parametrize("empty", [[], ["b.wav"]])
def test_one_recording_is_cut_into_folds_between_its_events(save, tmp_path, empty):
    spans = [(s - 0.5, s + 0.25) for s in (1, 2, 4, 6, 8, 9)]
    table = save("x.tsv", *(f"a.wav|{start}|{end}|owl" for start, end in spans), *empty)
    clips = read_dataset(table, tmp_path).clips
    stretches = [clip for clip in clips if clip.id.startswith("a.wav")]
    assert [clip.fold for clip in stretches] == list("12345") and all(c.fold for c in clips)
    assert [0, *(c.end_s for c in stretches)] == [*(c.start_s for c in stretches), 10]
    kept = [(c.start_s + e.start_s, c.start_s + e.end_s) for c in stretches for e in c.events]
    np.testing.assert_allclose(kept, spans)


def test_events_join_examples_and_background(save, tmp_path):
    for name in ("clips/Owl/x", "clips/background/y", "more/-owl/z"):
        record(tmp_path / f"{name}.wav")
    table = save("x.csv", "path,start,end,Art", "a.wav,1,2,owl", "a.wav,3,4,owl")
    data = [table, str(tmp_path / "clips"), str(tmp_path / "more")]
    site = [record(tmp_path / "site.wav", 90), str(tmp_path / "a.wav")]
    dataset = read_dataset(data, tmp_path, columns={"label": "Art"}, background=site)
    assert (dataset.task, len(dataset.classes)) == ("events", 1)
    owl = tuple(dataset.classes)
    assert {c.id: (c.labels, c.absent, c.events and len(c.events)) for c in dataset.clips} == {
        "a.wav": (owl, None, 2),
        "Owl/x.wav": (owl, None, None),
        "background/y.wav": ((), None, None),
        "-owl/z.wav": ((), owl, None),
        **{f"background/site.wav@{s}-{s + 30}": ((), None, None) for s in (0, 30, 60)},
    }


def test_tags_that_repeat_a_recording_s_events_add_only_their_fold(save, tmp_path):
    tags = save("x.csv", "path,labels,fold", "a.wav,owl,1", "b.wav,dog;owl,2")
    clips = read_dataset([tags, save("a.txt", "1|2|owl")], tmp_path).clips
    assert [(c.id, c.fold, c.events and len(c.events)) for c in clips] == [
        ("a.wav", "1", 1),
        ("b.wav", "2", None),
    ]


def test_clips_without_folds_join_the_fold_of_their_recording(save, tmp_path):
    folded = save("x.csv", "path,label,fold", "a.wav,owl,1", "b.wav,dog,2")
    review = save("y.csv", f"{TABLE},verdict", "b.wav,1,2,-owl,rejected", "a.wav,,,-owl,rejected")
    clips = read_dataset([folded, review], tmp_path).clips
    assert [(clip.id, clip.fold, clip.labels) for clip in clips] == [
        ("a.wav", "1", ()),
        ("b.wav", "2", ("dog",)),
        ("b.wav@1-2", "2", ()),
    ]


@pytest.fixture
def our_table(save, tmp_path):
    a, b, c = (str(tmp_path / f"{name}.wav") for name in "abc")
    events = {
        c: [Event(2, 3, '=owl "x"', 0.5), Event(0, 1.234, "dog", 1.0)],
        a: [Event(9.5, 10, "dog", 0.75)],
    }
    text = selection_table(events, dict.fromkeys((a, b, c), 10.0), low_hz=0, high_hz=11025)
    return Path(save("ours.txt", *text.splitlines()))


def test_our_raven_table_is_read_back(our_table):
    assert events_in(str(our_table), fields=5) == {
        "a.wav": [(9.5, 10, "dog", 0, 11025)],
        "c.wav": [(0, 1.234, "dog", 0, 11025), (2, 3, '=owl "x"', 0, 11025)],
    }
    rows = list(csv.DictReader(our_table.read_text().splitlines(), delimiter="\t"))
    assert [row["Selection"] for row in rows] == ["1", "2", "3"]


def test_crowsetta_reads_our_raven_table(our_table):
    boxes = pytest.importorskip("crowsetta").formats.bbox.Raven.from_file(our_table).to_bbox()
    assert [(box.onset, box.offset, box.label, box.high_freq) for box in boxes] == [
        (9.5, 10, "dog", 11025),
        (20, 21.234, "dog", 11025),
        (22, 23, '\'=owl "x"', 11025),
    ]


def test_a_table_that_raven_saved_again_is_not_ours(our_table):
    ours = our_table.read_bytes()
    assert is_selection_table(io.BytesIO(ours))
    assert not is_selection_table(io.BytesIO(ours.replace(b"9.500000", b"9.500000000")))
    assert not is_selection_table(io.BytesIO(RAVEN.replace("|", "\t").encode()))


def plainly_read(path):
    """Each file's events, or of a weak list its labels, by the columns' places alone."""
    rows = [row for row in csv.reader(path.read_text().splitlines(), delimiter="\t") if row]
    own = f"{path.stem}.wav"
    if rows[0][0] == "Selection":
        return {own: {(float(row[3]), float(row[4]), row[7]) for row in rows[1:] if row[7]}}
    if rows[0][0][0].isdigit():
        return {own: {(float(row[0]), float(row[1]), row[2]) for row in rows if row[0] != "\\"}}
    files = {}
    for name, *cells in rows[rows[0][0] == "filename" :]:
        found = files.setdefault(name, set())
        if len(cells) == 1:
            found.update(cells[0].split(","))
        elif cells[-1]:
            found.add((float(cells[-3]), float(cells[-2]), cells[-1]))
    return files


REAL = Path(os.environ.get("LSCNET_REAL_AUDIO", "absent")).resolve() / "annotations"


@pytest.mark.parametrize("path", sorted(REAL.glob("*")), ids=lambda path: path.name)
def test_real_annotation_files(tmp_path, path):
    expected = plainly_read(path)
    for name in expected:
        record(tmp_path / name, 600 if len(expected) < 50 else 11)
    (tmp_path / path.name).write_bytes(path.read_bytes())
    reader = read_dataset if "weak" in path.name else read_annotated
    clips = reader(str(tmp_path / path.name), tmp_path).clips
    assert expected == {
        clip.id: set(clip.labels) if clip.events is None else {e[:3] for e in clip.events}
        for clip in clips
    }
