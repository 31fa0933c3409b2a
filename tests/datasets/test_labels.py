import os
import sys

import pytest

from lscnet_jax.datasets.labels import negative_labels
from lscnet_jax.errors import DataError


def labelled(*labels, heading="label"):
    return f"path,{heading}", *(f'f{i}.wav,"{label}"' for i, label in enumerate(labels))


@pytest.mark.parametrize(
    "both", ["dog,owl", "dog, owl", "dog;owl", "dog | owl", "['dog', 'owl']", "[dog, owl]"]
)
def test_a_cell_may_list_several_labels(from_rows, both):
    dataset = from_rows(*labelled("dog", "owl", both))
    assert (dataset.task, dataset.classes) == ("multi", ["dog", "owl"])
    assert dataset.clips[2].labels == ("dog", "owl")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (labelled("cat", "dog;owl"), ["cat", "dog owl"]),
        (labelled("dog", "owl", "dog owl", "", heading="tags"), ["dog", "owl", "dog owl", ""]),
        (labelled("dog", "owl", "", heading="labels"), ["dog", "owl", ""]),
        (("path,label", "a.wav,dog", "a.wav,owl", "b.wav,"), ["dog owl", ""]),
        (("path,dog,owl", "a.wav,1,0", "b.wav,1,1", "c.wav,0,0"), ["dog", "dog owl", ""]),
        (("path,label,label2", "a.wav,dog,cat", "b.wav,cat,"), ["cat dog", "cat"]),
        (("path,label,dog,cat", "a.wav,dog,1,1", "b.wav,cat,0,1"), ["cat dog", "cat"]),
        (("a.wav\tdog,owl", "b.wav\towl"), ["dog owl", "owl"]),
    ],
)
def test_a_clip_has_several_labels_or_none(from_rows, rows, expected):
    dataset = from_rows(*rows)
    assert dataset.task == "multi"
    assert [clip.labels for clip in dataset.clips] == [tuple(own.split()) for own in expected]
    with pytest.raises(DataError, match=r"--task single|has no label"):
        from_rows(*rows, task="single")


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


def test_class_folders_may_list_classes_or_mark_negatives(from_folders):
    dataset = from_folders("dog/a.wav", "dog,rooster/b.wav", "-dog/c.wav", "background/d.wav")
    assert (dataset.task, dataset.classes) == ("multi", ["dog", "rooster"])
    assert {clip.id[-5]: (clip.labels, clip.absent) for clip in dataset.clips} == {
        "a": (("dog",), None),
        "b": (("dog", "rooster"), None),
        "c": ((), ("dog",)),
        "d": ((), None),
    }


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
    assert from_rows(*rows, task="single").origin.notes[-1].endswith("alone: a.wav@3-5.")
