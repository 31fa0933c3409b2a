import os
import sys

import pytest

from lscnet_jax.datasets.labels import negative_labels, several_labels
from lscnet_jax.errors import DataError


def labelled(*labels, heading="label"):
    return f"path,{heading}", *(f'f{i}.wav,"{label}"' for i, label in enumerate(labels))


@pytest.mark.parametrize(
    "both", ["dog,owl", "dog, owl", "dog;owl", "dog | owl", "['dog', 'owl']", "[dog, owl]"]
)
def test_several_labels_are_recognised_and_refused(from_rows, both):
    assert several_labels(["dog", "owl", both]) == {both: ["dog", "owl"]}
    with pytest.raises(DataError, match="several labels"):
        from_rows(*labelled("dog", "owl", both))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (labelled("cat", "dog;owl"), "several labels"),
        (labelled("dog", "owl", "dog owl", "", heading="tags"), "several labels"),
        (("path,label", "a.wav,dog", "a.wav,owl"), "line 3.*several labels"),
        (("path,dog,owl", "a.wav,1,0", "b.wav,0,1"), "one-hot"),
        (labelled("dog", "-dog"), "negative examples of 'dog'"),
        (("Selection\tBegin Time (s)\tEnd Time (s)\tSpecies", "1\t1\t2\towl"), "Raven"),
    ],
)
def test_other_tasks_are_refused_by_name(from_rows, rows, cause):
    with pytest.raises(DataError, match=cause):
        from_rows(*rows)


@pytest.mark.parametrize(
    "names",
    [
        ("Chirp, tweet", "Chirp", "Inside, small room", "Inside, large room"),
        ("-1", "0", "1"),
        ("-6dB", "6dB", "-ve", "+ve"),
        ("0,5", "1,5", "5"),
        ("1.1", "1.9", "1.10"),
        ("Owl (male; young)", "Owl"),
        ("bird;owl", "bird;wren", "frog;toad"),
        ("a", "A"),
    ],
)
def test_names_with_commas_and_signs_stay_classes(from_rows, names):
    assert sorted(from_rows(*labelled(*names)).classes) == sorted(names)


def test_spellings_of_a_number_are_one_class(from_rows):
    dataset = from_rows(*labelled("1.0", "01", "1", "1,0", "10", "0", "0.0", "2.5", "2.50"))
    assert dataset.classes == ["0", "1", "2.5", "10"]


def test_class_folders_are_read_as_labels_are(from_folders):
    dataset = from_folders("dog/a.wav", "dog/b.wav", "DOG/c.wav", "1/d.wav", "01/e.wav")
    assert dataset.classes == ["1", "dog"]
    assert negative_labels(["dog,owl", "-Owl", "-1", "1"]) == {"-Owl": "owl"}
    with pytest.raises(DataError, match=r"'dog,owl'.*'-dog'"):
        from_folders("dog,owl/f.wav", "-dog/g.wav")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such names.")
def test_folders_not_named_in_utf8_are_distinct_valid_text(from_folders):
    # The last two are different letters in Shift JIS.
    names = [b"caf\xe9", b"caf\xe8", b"\x83A", b"\x83a"]
    dataset = from_folders(*(os.fsdecode(name + b"/\xff/\xfe.wav") for name in names))
    assert dataset.classes == [r"\x83A", r"\x83a", r"caf\xe8", r"caf\xe9"]
    assert {clip.group for clip in dataset.clips} == {r"\xff"}
    assert dataset.clips[-1].id == r"caf\xe9/\xff/\xfe.wav"
    assert all(os.path.exists(clip.path) for clip in dataset.clips)  # noqa: PTH110


def test_overlapping_segments_of_two_classes_are_noted(from_rows):
    rows = ("path,label,start,end", "a.wav,dog,0,2", "a.wav,owl,2,4", "a.wav,dog,3,5")
    assert from_rows(*rows).origin.notes[-1].endswith("alone: a.wav@3-5.")
