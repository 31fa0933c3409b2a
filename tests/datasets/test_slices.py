from collections import defaultdict

import pytest


def groups(dataset):
    found = defaultdict(set)
    for clip in dataset.clips:
        if clip.group:
            found[clip.group].add(clip.id.removesuffix(".wav"))
    return sorted(map(sorted, found.values()))


@pytest.mark.parametrize(
    "pair",
    [
        ("rec{}_001", "rec{}_002"),
        ("ZOOM001{}_part3", "ZOOM001{}_part4"),
        ("dog_00{}_seg03", "dog_00{}_seg04"),
        ("x{}_chunk_7", "x{}_chunk_8"),
        ("x{}_0.0_3.0", "x{}_3.0_6.0"),
        ("x{}_0_3000", "x{}_3000_6000"),
        ("dog_00{}", "dog_00{} (2)"),
        ("x{}", "x{} - Copy"),
        ("x{}_001", "x{}_002 - Copy (2)"),
        ("take {}-01", "take {}-02"),
        ("2024050{}_063000_001", "2024050{}_063000_002"),
        ("1003{}-3-0-0", "1003{}-3-1-5"),
    ],
)
def test_slices_of_a_recording_are_a_group(from_folders, pair):
    expected = [sorted(f"dog/{name.format(n)}" for name in pair) for n in (1, 2, 3)]
    dataset = from_folders(*(f"{name}.wav" for own in expected for name in own), "dog/x9_001.wav")
    assert groups(dataset) == expected
    assert "--group-by none" in dataset.origin.notes[-1]


@pytest.mark.parametrize(
    "name",
    [
        *("{c}_{n:03}", "sample_{n:03}", "clip-{n:02}", "{n:03}", "ZOOM{n:04}", "tone{n:02}"),
        *("20240501_06{n:02}00", "SM4_2024050{d}_06{n:02}00", "2024-05-0{d} 06-{n:02}-00"),
        *("2024-05-{n:02}", "{c} ({n})", "New Recording {n}", "{c}s.{n:05}", "{c}ish_{n}"),
        *("chunk_{n}", "{c}_part{n}", "esc50_{n}", "2024-5-{d}-{n}"),
    ],
)
def test_numbered_files_are_not_slices(from_folders, name):
    stems = [
        f"{c}/" + name.format(c=c, n=n, d=1 if "-5-" in name else n % 2 + 1)
        for c in ("dog", "owl")
        for n in range(1, 11)
    ]
    dataset = from_folders(*(f"{stem}.wav" for stem in stems))
    assert {(clip.group, clip.source) for clip in dataset.clips} == {(None, None)}


def test_a_mixed_folder_and_a_recording_under_two_classes(from_folders):
    counted = [f"{stem}_{n:03}.wav" for stem in ("dog/dog", "owl/hoot") for n in range(9)]
    slices = ["dog/garden-01.wav", "dog/garden-02.wav", "owl/garden-03.wav"]
    dataset = from_folders(*counted, *slices, "dog/site/garden-04.wav")
    assert groups(dataset) == [[name[:-4] for name in slices], ["dog/site/garden-04"]]


def test_a_copy_is_not_tied_to_namesakes_in_other_classes(from_folders):
    dataset = from_folders("dog/1.wav", "dog/1 (2).wav", "dog/2.wav", "owl/1.wav")
    assert groups(dataset) == [["dog/1", "dog/1 (2)"]]


def test_a_class_does_not_collapse_on_a_guess(from_folders):
    dataset = from_folders(*(f"{stem}_{n}.wav" for stem in ("dog/a1", "owl/b2") for n in range(6)))
    assert groups(dataset) == []
    assert "a1, b2" in dataset.origin.notes[-1]


def test_urbansound_names_give_sources_unless_overruled(from_folders):
    names = ("dog/7061-3-0-0.wav", "dog/9032-3-0-0.wav", "horn/7061-1-0-0.wav")
    assert [(clip.group, clip.source) for clip in from_folders(*names).clips] == [
        ("7061", "freesound:7061"),
        (None, "freesound:9032"),
        ("7061", "freesound:7061"),
    ]
    overruled = from_folders(*names, group_by="none")
    assert {(clip.group, clip.source) for clip in overruled.clips} == {(None, None)}


def test_tables_are_grouped_unless_they_give_folds(from_rows):
    rows = [f"rec{r}_00{n}.wav,dog,{n}" for r in (1, 2) for n in (1, 2)]
    expected = [["rec1_001", "rec1_002"], ["rec2_001", "rec2_002"]]
    assert groups(from_rows("path,label,rating", *rows)) == expected
    assert groups(from_rows("path,label,fold", *rows)) == []
