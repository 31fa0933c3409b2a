import pytest

from lscnet_jax.errors import DataError


def rows(heading, *cells):
    return f"path,label,{heading}", *(f"f{i}.wav,dog,{cell}" for i, cell in enumerate(cells))


def folds(dataset):
    return [clip.fold for clip in sorted(dataset.clips, key=lambda clip: clip.id)]


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("split", "train val test", "train validation test"),
        ("Subset", "TRAINING Testing", "train test"),
        ("partition", "train_set dev eval", "train validation test"),
        ("set", "development evaluation", "train test"),
        ("split", "train valid", "train test"),
        ("usage", "train holdout", "train test"),
        ("fold", "train test", "train test"),
        ("is_test", "FALSE TRUE", "train test"),
        ("is_train", "1 0", "train test"),
        ("fold,split", "1,train 2,train ,test", "train train test"),
    ],
)
def test_a_table_gives_its_split(from_rows, heading, cells, expected):
    dataset = from_rows(*rows(heading, *cells.split()))
    assert dataset.origin.given_split
    assert folds(dataset) == expected.split()


def test_one_split_alone_is_no_split(from_rows):
    dataset = from_rows(*rows("fold,split", "1,train", "2,train"))
    assert (dataset.origin.given_split, folds(dataset)) == (False, ["1", "2"])
    assert "only train" in dataset.origin.notes[-1]


def test_folds_that_cross_a_split_need_a_choice(from_rows):
    table = rows("fold,split", "1,train", "2,train", "1,test")
    with pytest.raises(DataError, match=r"split=split.*fold=fold"):
        from_rows(*table)
    assert folds(from_rows(*table, columns="fold=fold")) == ["1", "2", "1"]
    assert folds(from_rows(*table, columns="split=split")) == ["train", "train", "test"]


@pytest.mark.parametrize("cell", ["", "tset"])
def test_a_row_in_no_split_is_named(from_rows, cell):
    with pytest.raises(DataError, match="line 4"):
        from_rows(*rows("split", "train", "test", cell))


@pytest.mark.parametrize("layout", ["{split}/{label}/a.wav", "{label}/{split}/a.wav"])
def test_folders_give_their_split(from_folders, layout):
    names = [layout.format(split=s, label=c) for s in ("Train", "test") for c in ("car", "train")]
    dataset = from_folders(*names)
    assert dataset.origin.given_split
    assert [(c.fold, *c.labels, c.group) for c in dataset.clips] == [
        (split, label, None) for split in ("test", "train") for label in ("car", "train")
    ]


def test_a_train_may_be_a_vehicle(from_folders):
    dataset = from_folders("train/north/a.wav", "car/north/b.wav")
    assert (dataset.classes, dataset.origin.given_split) == (["car", "train"], False)


def test_a_folder_beside_the_splits_is_named(from_folders):
    with pytest.raises(DataError, match=r"extra/dog/c\.wav"):
        from_folders("train/dog/a.wav", "test/dog/b.wav", "extra/dog/c.wav")


def test_folders_of_folds(from_folders):
    dataset = from_folders("fold1/dog/a.wav", "fold02/owl/b.wav")
    assert [(clip.fold, *clip.labels) for clip in dataset.clips] == [("1", "dog"), ("2", "owl")]
