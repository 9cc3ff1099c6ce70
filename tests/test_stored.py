"""What each format version stored must open for good. `stored/<version>` is never made anew.

Its clips are made-up blobs and squares, and its bundles have learnt from such.
"""

import hashlib
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from polaract import load_model
from polaract.clips.reader import Clip
from polaract.errors import ClipError
from polaract.labels.datasets import read_examples
from polaract.recognizers.bundle import FORMAT_VERSION
from polaract_exporter.stpnet.renewing import renew
from tests.delivery.receivers import webhook
from tests.programs import eventually, refusal, replayed, serving

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_service_starts_on_it_and_gives_the_answers_of_then(stored):
    then = json.loads((stored / "answers.json").read_text())
    with serving(stored, {}) as server:
        assert server.http.get("/v1/events").json()["events"] == [
            {"zone": None, "doubts": [], "withdrawn": False} | event for event in then["events"]
        ]
        assert server.http.get("/v1/cycles").json()["cycles"] == then.get("cycles", [])
        assert server.http.get("/v1/recordings").json()["labels"] == then["recordings"]
        for name, scores in then["scores"].items():
            content = (stored / name).read_bytes()
            answer = server.http.post("/v1/models/blobs/classify", content=content).json()
            assert answer["scores"] == pytest.approx(scores, abs=0.01)


def test_messages_that_were_undelivered_then_are_delivered_and_a_switch_holds(tmp_path):
    stored = shutil.copytree(STORED / "1", tmp_path / "stored")
    with webhook() as hook, closing(sqlite3.connect(stored / "data/events.sqlite3")) as then:
        with then:
            key = f"webhook {hashlib.sha256(hook.url.encode()).hexdigest()}"
            then.execute("INSERT INTO cursors VALUES (?, 2)", [key])
            then.execute("REPLACE INTO switches VALUES ('a', NULL, 'blobs')")
        waiting = [json.loads(body) for [body] in then.execute("SELECT body FROM messages")][2:]
        config = {"events": {"webhooks": [{"url": hook.url}]}}
        with serving(stored, config | {"cameras": {"a": replayed("left0.npz", None)}}) as server:
            eventually(lambda: len(hook.taken) >= len(waiting) > 2)
            assert server.camera("a")["model"] == "blobs"
    assert [body for body, _ in hook.taken[: len(waiting)]] == [
        m | {"zone": None, "doubts": [], "withdrawn": False} for m in waiting
    ]


def test_corrections_that_differ_in_letter_case_count_as_one_label(tmp_path):
    stored = shutil.copytree(STORED / "2", tmp_path / "stored")
    with closing(sqlite3.connect(stored / "data/events.sqlite3")) as then, then:
        then.execute("UPDATE events SET corrected = upper(label)")
    with serving(stored, {}) as server:
        events = server.http.get("/v1/events").json()["events"]
    assert events and all(event["corrected"] == event["label"] for event in events)


@pytest.mark.parametrize(
    "model", ["2/taught", "2/joined", "2/alone", "2/steady", "2/actar", "3/taught", "4/taught"]
)
def test_each_kind_of_model_gives_the_answers_of_then(model):
    folder, name = (STORED / model).parent, Path(model).name
    then = json.loads((folder / "models.json").read_text())[name]
    answer = load_model(folder / "models" / name).classify(folder / then["clip"], then["fps"])
    assert answer.scores == pytest.approx(then["scores"], abs=0.001)
    assert (answer.timeline and answer.timeline[-1].scores) == pytest.approx(
        then["last"], abs=0.001
    )


def test_a_recording_keeps_its_marks():
    [marked] = [x for x in read_examples(STORED / "2/data/recordings") if x.label == "right"]
    assert (marked.start_s, marked.end_s) == (0.2, 1.5)


def test_a_recording_holds_its_pixels_and_times(stored):
    frames = list(Clip(stored / "data/recordings/left/0.mkv").frames(polarized=True))
    assert np.array_equal([frame.planes() for frame in frames], np.load(stored / "left0.npz")["x"])
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(35) / 20)


def test_a_bundles_weights_still_export(tmp_path):
    card = renew(STORED / "2/models/steady", read_examples(STORED / "2/data/recordings"), tmp_path)
    assert card.labels == ["left", "none", "right"]


def test_newer_versions_are_refused(stored):
    card = stored / "models/blobs/model.json"
    card.write_text(
        json.dumps(json.loads(card.read_text()) | {"format_version": FORMAT_VERSION + 1})
    )
    assert "upgrade polaract" in refusal("polaract", "bench", "--model", card.parent)

    with closing(sqlite3.connect(stored / "data/events.sqlite3")) as database:
        database.execute("PRAGMA user_version = 99")
    (stored / "polaract.yaml").write_text("port: 0")
    assert "upgrade polaract" in refusal("polaract", "serve", "--config", stored / "polaract.yaml")

    clip = stored / "data/recordings/left/0.mkv"
    content = clip.read_bytes()
    place = re.search(rb"POLARACT_FORMAT\D+", content).end()
    clip.write_bytes(content[:place] + b"9" + content[place + 1 :])
    with pytest.raises(ClipError, match=r"format 9.*upgrade polaract"):
        next(Clip(clip).frames(polarized=True))
