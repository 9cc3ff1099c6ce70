import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract.config import EventsConfig
from polaract.errors import SettingError
from polaract.live.events.detector import Change, EventDetector
from polaract.live.events.journal import Journal
from polaract.live.events.store import Store


def changes(walk, run=None, **config):
    """From two labels' scores, ten a second. `none` has the rest."""
    detector, found = EventDetector(EventsConfig(**{"min_duration_s": 0.5} | config)), []
    for step, (a, b) in enumerate(zip(walk, run or [0] * len(walk), strict=True)):
        scores = {"walk": a, "Run": b, "none": 1 - a - b}
        found += [(step / 10, change) for change in detector.update(scores, step / 10)]
    return found + [(None, change) for change in detector.reset("stopped")]


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "events.sqlite3")) as store:
        yield store


def test_a_wavering_action_is_one_event():
    found = changes([0] * 5 + [0.8] * 10 + [0.5, 0.2, 0.9] * 7 + [0.1] * 20)
    assert [(at, change.phase) for at, change in found] == [
        (1, "start"),
        (3, "update"),
        (4.5, "end"),
    ]
    end = found[-1][1]
    assert (end.label, end.score, end.start_s, end.last_s) == ("walk", 0.9, 0.5, 3.5)


def test_blips_doubts_and_none_make_no_event():
    assert not changes([0.9] * 5 + [0] * 50 + [0.6] * 50)


def test_a_label_can_have_its_own_rule():
    labels = {"RUN": {"min_duration_s": 0}}
    found = changes([0.9, 0, 0], [0, 0.9, 0], labels=labels)
    assert [(change.phase, change.label, change.reason) for _, change in found] == [
        ("start", "Run", None),
        ("end", "Run", "stopped"),
    ]
    with pytest.raises(ValueError, match="end_score"):
        EventsConfig(labels={"run": {"start_score": 0.2}})


@given(st.integers(0))
def test_each_event_starts_once_and_ends_once_before_the_next(seed):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet([0.2] * 3, 40).repeat(rng.integers(1, 30, 40), axis=0)
    open_key = None
    for _, change in changes(list(scores[:, 0]), list(scores[:, 1])):
        assert open_key == (None if change.phase == "start" else change.key)
        open_key = None if change.phase == "end" else change.key
    assert open_key is None


def test_a_restart_closes_open_events_and_keeps_ids_rising(store, tmp_path):
    first = store.add("a", "m", Change("start", "walk", 0.8, 100, 102))
    with closing(Store(tmp_path / "events.sqlite3")) as again:
        again.close_open_events("restarted")
        second = again.add("a", "m", Change("start", "walk", 0.8, 200, 201))
        start, end, _ = again.messages(after=0)
    assert (start, second.id) == (first, first.id + 1)
    assert (end.phase, end.reason, end.end.timestamp()) == ("end", "restarted", 102)


def test_only_old_updates_are_forgotten(store):
    for phase in ("start", "update", "end"):
        store.add("a", "m", Change(phase, "walk", 0.8, 100, 102, key="k"))
    store.forget_old_updates()
    assert [message.phase for message in store.messages(after=0)] == ["start", "end"]


def test_a_newer_store_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "events.sqlite3")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SettingError, match="upgrade polaract"):
        Store(tmp_path / "events.sqlite3")


def test_nobody_is_told_until_a_full_disk_has_room_again(store):
    told = threading.Event()
    store._db.execute("PRAGMA max_page_count = 1")
    with closing(Journal(store, lambda _: told.set())) as journal:
        journal.add("a", "m", Change("start", "walk" * 5000, 0.8, 100, 102))
        assert not told.wait(0.3)
        with store._lock:
            store._db.execute("PRAGMA max_page_count = 100000")
        assert told.wait(10)
    assert len(store.events(10)) == 1
