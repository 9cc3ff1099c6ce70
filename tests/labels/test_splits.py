from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract.errors import SettingError
from polaract.labels.splits import folds, split
from tests.labels.recordings import example, timed


def long_recording(labels, **fields):
    """An action of one second every five."""
    return timed(
        [(x, 5 * n + 2, 5 * n + 3) for n, x in enumerate(labels)], 5 * len(labels), **fields
    )


def least_distance_s(ours, theirs):
    pairs = ((a, b) for a, b in product(ours, theirs) if a.clip == b.clip)
    return min((max(a.start_s - b.end_s, b.start_s - a.end_s) for a, b in pairs), default=np.inf)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from("ab"), st.integers(0, 14))),
    st.integers(0),
)
def test_no_subject_or_recording_is_on_both_sides(rows, seed):
    rows = [(40, "a", 1), (41, "b", 2), *rows]
    examples = [
        example(label, n, n + 1, str(file), "range", subject=f"s{subject}" if subject else None)
        for n, (file, label, subject) in enumerate(rows)
    ]
    for parts in (split(examples, [], 0.25, seed), *folds(examples, 3)):
        assert len(parts.training) + len(parts.validation) == len(examples)
        ours, theirs = (
            {x for e in p for x in (e.clip, e.subject)} for p in (parts.training, parts.validation)
        )
        assert ours & theirs <= {None}


@given(st.integers(0))
def test_validation_holds_each_label_that_can_spare_a_clip(seed):
    examples = [example(label, 0, 1, f"{label}{n}", "clip") for label in "abc" for n in range(3)]
    assert sorted(e.label for e in split(examples, [], 0.2, seed).validation) == ["a", "b", "c"]


def test_a_split_that_would_leak_or_lose_a_label_is_refused():
    rows = [("1", "a", "ann"), ("1", "b", "bob"), ("2", "c", "cy")]
    examples = [example(x, 0, 1, file, "range", subject=subject) for file, x, subject in rows]
    refusals = {"Ann": "shares a recording", "cy": "clips of c", "di": "ann, bob"}
    for subject, words in refusals.items():
        with pytest.raises(SettingError, match=words):
            split(examples, [subject], 0, 0)


@pytest.mark.parametrize("labels", ["abcd" * 20, "a" * 20 + "b" * 20 + "c" * 20 + "d" * 20])
def test_one_long_recording_is_split_by_time_with_a_margin(labels):
    parts = split(long_recording(labels), [], 0.2, 0, margin_s=1.5)
    counts = [[sum(e.label == x for e in p) for x in "abcd"] for p in parts.parts().values()]
    assert counts == [[16] * 4, [4] * 4, [0] * 4]
    assert least_distance_s(parts.training, parts.validation) == 1.5


@given(st.text("ab", min_size=6, max_size=20), st.text("ab", max_size=20), st.floats(0, 3))
def test_folds_hold_out_every_moment_once_and_keep_clear_of_it_in_all_zones(left, right, margin_s):
    examples = long_recording(left, zone="left") + long_recording(right, zone="right")
    found = folds(examples, 4, margin_s)
    assert all(least_distance_s(x.training, x.validation) >= margin_s - 1e-9 for x in found)
    assert sum(e.length_s for x in found for e in x.validation) == 5 * len(left + right)


def test_marked_rows_are_held_out_also_within_one_recording():
    marks = ["training"] * 4 + ["validation"] * 2 + ["test"] * 2
    examples = [example("ab"[n % 2], 4 * n, 4 * n + 4, split=x) for n, x in enumerate(marks)]
    parts = split(examples, [], 0.5, 0, margin_s=1)
    assert [(p[0].start_s, p[-1].end_s) for p in parts.parts().values()] == [
        (0, 15),
        (16, 23),
        (24, 32),
    ]


def test_a_subject_that_is_marked_for_two_splits_is_refused():
    rows = [("ann", "training"), ("bob", "training"), ("bob", "test")]
    examples = [example("a", 0, 1, x + y, subject=x, split=y) for x, y in rows]
    with pytest.raises(SettingError, match="bob has rows in test and in training"):
        split(examples, [], 0, 0)


def test_two_subjects_timed_recordings_are_never_mixed():
    examples = [e for x in ("ann", "bob") for e in long_recording("abab", file=x, subject=x)]
    for parts in (split(examples, [], 0.2, 0), *folds(examples, 5)):
        assert sorted(parts.subjects().values()) == [[], ["ann"], ["bob"]]
