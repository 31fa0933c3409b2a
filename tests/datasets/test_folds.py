from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from lscnet_jax.datasets.folds import find_leaks, make_folds

CLIPS = st.lists(
    st.tuples(st.integers(0, 3), st.sets(st.sampled_from("abcdefghijkl"), max_size=2)), min_size=1
)


@given(CLIPS)
def test_clips_with_a_key_in_common_share_a_fold(clips):
    keys = [[str(i), *own] for i, (_, own) in enumerate(clips)]
    folds = make_folds([[label] for label, _ in clips], keys)
    for letter in "abcdefghijkl":
        assert len({fold for fold, own in zip(folds, keys, strict=True) if letter in own}) <= 1


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6))
def test_each_class_is_spread_evenly(sizes):
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    folds = make_folds([[label] for label in labels], [[str(i)] for i in range(len(labels))])
    counts = Counter(zip(labels, folds, strict=True))
    assert len(set(folds)) == min(5, len(labels))
    for label in range(len(sizes)):
        own = [counts[label, fold] for fold in set(folds)]
        assert max(own) - min(own) <= 1


def test_leaks_follow_chains_of_keys():
    keys = [["a"], ["a", "b"], ["b"], ["c"], ["c"]]
    assert find_leaks(["1", "1", "2", "2", "2"], keys) == [[0, 1, 2]]


def test_rare_classes_are_spread_though_they_come_with_common_ones():
    rare = [[0, label] for label in range(2, 12) for _ in range(5)]
    labels = [*rare, *[[0, 1]] * 60, *[[]] * 10]
    folds = make_folds(labels, [[f"{i * 37 % 120:03}"] for i in range(120)])
    for label in range(2, 12):
        assert len({fold for fold, own in zip(folds, labels, strict=True) if label in own}) == 5
    assert set(Counter(folds[-10:]).values()) == {2}
