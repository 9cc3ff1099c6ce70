"""Events, recordings and changing models, through the API."""

import csv
import io
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import av
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polaract import split_angles
from polaract.clips.names import folder_of_label, is_clutter, label_of_folder
from polaract.clips.reader import Clip
from polaract.labels.datasets import read_examples
from tests.needs import mounted
from tests.programs import eventually, messages, refusal, replayed, serving
from tests.runtime.eventful import eventful
from tests.samples import blobs, mosaic


def planes(path):
    return np.array([frame.planes() for frame in Clip(path).frames(polarized=True)])


def test_events_are_paged_filtered_resumed_replayed_and_corrected(tmp_path, models):
    with serving(tmp_path, eventful(tmp_path, models, clips={"keep": True})) as server:

        def listed(**query):
            return server.http.get("/v1/events", params=query).json()

        eventually(lambda: sum(bool(event["end"]) for event in listed()["events"]) >= 3)
        first, second = listed(before=3)["events"][::-1]
        assert [(e["label"], e["reason"]) for e in (first, second)] == [
            ("left", "the action ended"),
            ("right", "the action ended"),
        ]
        assert listed(before=3, limit=1)["next"] == 2
        assert listed(before=2, limit=1)["next"] is None
        assert [e["id"] for e in listed(before=3, label="right", camera="a")["events"]] == [2]
        assert [e["id"] for e in listed(until=second["start"])["events"]] == [1]
        assert (
            listed(since=second["end"], before=2)["events"]
            == listed(label="' OR 1 --")["events"]
            == []
        )
        [_, *rows] = csv.reader(
            server.http.get("/v1/events?format=csv&before=3&limit=1").text.splitlines()
        )
        assert [(row[0], row[4]) for row in rows] == [("2", "right"), ("1", "left")]
        assert datetime.fromisoformat(rows[0][8]) == datetime.fromisoformat(second["end"])
        counts = server.http.get("/v1/events/counts?by=day&before=3&label=right").json()["counts"]
        assert [(c["label"], c["count"], c["seconds"]) for c in counts] == [
            ("right", 1, float(rows[0][9]))
        ]
        with server.stream("?after=1") as stream:
            resumed = next(messages(stream, "event"))
        assert (resumed["id"], resumed["sequence"]) == (1, 2)

        (tmp_path / "event.mkv").write_bytes(server.http.get("/v1/events/1/clip").content)
        kept, source = planes(tmp_path / "event.mkv"), np.load(tmp_path / "turns.npy")
        assert len(kept) > 40
        assert np.array_equal(kept, source[: len(kept)])
        with av.open(io.BytesIO(server.http.get("/v1/events/1/replay").content)) as video:
            assert len(list(video.decode())) == len(kept)
        for label in ("waving", "none"):
            corrected = server.http.put("/v1/events/1/label", json={"label": label}).json()
        assert (corrected["label"], corrected["corrected"], corrected["clip"]) == (
            "left",
            "none",
            True,
        )
        assert server.http.get("/v1/recordings").json()["labels"] == {"none": 1}

        # The second event's clip starts before its action, which is marked with its own span.
        server.http.put("/v1/events/2/label", json={"label": "right"})
        [example] = (e for e in read_examples(tmp_path / "data/recordings") if e.label == "right")
        start, end = (datetime.fromisoformat(second[name]) for name in ("start", "end"))
        assert example.length_s == pytest.approx((end - start).total_seconds(), abs=0.002)
        assert example.start_s == pytest.approx(2, abs=0.06)

        def recording():
            listed = server.http.get("/v1/recordings").json()["recordings"]
            return next(f"/v1/recordings/{r['id']}" for r in listed if second["key"] in r["path"])

        def taught():
            return sorted(e.label for e in read_examples(tmp_path / "data/recordings"))

        for label in ("None", "None"):  # Another spelling of a label in use leaves its clip there.
            assert server.http.put("/v1/events/2/label", json={"label": label}).json()["clip"]
        server.http.patch(recording(), json={"label": "up"})
        assert server.http.get("/v1/events/2").json()["corrected"] == "up"
        server.http.patch(recording(), json={"label": None})
        server.http.put("/v1/events/2/label", json={"label": "down"})
        assert taught() == ["down", "none"]
        server.http.delete(recording())
        assert "was deleted" in server.http.get("/v1/events/2/clip").text

        with server.stream() as stream:
            events = messages(stream, "event")
            end = next(event for event in events if event["phase"] == "end")
            assert server.http.get(f"/v1/events/{end['id']}/clip").is_success
            next(event for event in events if event["phase"] == "start")
            server.workers()[0].kill()
            assert any("lost: its worker" in (event["reason"] or "") for event in events)
        assert "another polaract" in refusal(
            "polaract", "serve", "--config", tmp_path / "polaract.yaml"
        )


def test_recordings_are_lossless_and_ready_for_training(tmp_path):
    clip = blobs("left", 32).astype(np.uint16) * 16 + 3
    np.save(tmp_path / "clip.npy", mosaic(clip))
    cameras = {
        "new": replayed("clip.npy", None, layout="mosaic"),
        "plain": replayed("clip.npy", None),
    }
    with serving(tmp_path, {"cameras": cameras}) as server, ThreadPoolExecutor() as pool:

        def record(label, camera="new", seconds=0.5, **more):
            order = {"label": label, "seconds": seconds, **more}
            return server.http.post(f"/v1/cameras/{camera}/recordings", json=order)

        server.reaches("new", "streaming")
        rivals = list(pool.map(lambda _: record("../../up", seconds=2, fps=20), range(2)))
        assert sorted(response.status_code for response in rivals) == [201, 409]
        assert "sends 20 fps" in record("fast", fps=50).json()["detail"]
        assert record("Wave", size="16x16").json()["height"] == 12
        assert record("wave ", "plain").json()["width"] == 64
        assert {record(label).status_code for label in ("", "a\x00", "é" * 200)} == {422}
        listing = server.http.get("/v1/recordings").json()

    assert listing["labels"] == {"../../up": 1, "Wave": 2}
    examples = read_examples(tmp_path / "data" / "recordings")
    assert [example.label for example in examples] == ["../../up", "Wave", "Wave"]
    recorded, clip = planes(examples[0].clip.path), split_angles(mosaic(clip)).round()
    start = next(index for index in range(32) if np.array_equal(clip[index], recorded[0]))
    assert len(recorded) == 41
    assert np.array_equal(recorded, clip[(start + np.arange(len(recorded))) % 32])
    assert all(len(planes(example.clip.path)) for example in examples)


@given(st.text(min_size=1))
def test_any_label_is_one_visible_folder(label):
    folder = folder_of_label(label)
    assert ("/" in folder, is_clutter(folder), label_of_folder(folder)) == (False, False, label)


@pytest.mark.parametrize("ending", ["stop", "stop all", "kill the worker"])
def test_a_recording_that_is_cut_short_is_kept_if_and_only_if_it_says_so(tmp_path, ending):
    np.save(tmp_path / "clip.npy", blobs("left", 32))
    config, order = {"cameras": {"a": replayed("clip.npy", None)}}, {"label": "x", "seconds": 6}
    with serving(tmp_path, config) as server, ThreadPoolExecutor() as pool:
        server.reaches("a", "streaming")
        asked = pool.submit(server.http.post, "/v1/cameras/a/recordings", json=order)
        wait = 70 if ending == "stop all" else 10
        eventually(lambda: list(tmp_path.glob("data/recordings/x/.*")))
        frames = server.camera("a")["frames"]
        eventually(lambda: server.camera("a")["frames"] > frames + wait)
        if ending == "kill the worker":
            server.workers()[0].kill()
        else:
            (os.killpg if ending == "stop all" else os.kill)(server.process.pid, signal.SIGTERM)
        answer = asked.result()
        left = [path.name for path in tmp_path.glob("data/recordings/x/*")]
    kept = ending == "stop all"
    assert answer.status_code == (201 if kept else 503)
    assert left == ([answer.json()["path"].removeprefix("x/")] if kept else [])


def test_a_takes_marks_fall_on_its_own_frames_and_outlast_a_kill(tmp_path):
    frames = blobs("left", 250)
    frames[:, :, 0, 0] = np.arange(250)[:, None]  # Each frame's number.
    np.save(tmp_path / "clip.npy", frames)
    config, seen = {"cameras": {"a": replayed("clip.npy", None)}}, {}

    def number_now():
        snapshot = server.http.get("/v1/cameras/a/snapshot?view=raw").content
        return int(np.load(io.BytesIO(snapshot))[0, 0, 0])

    def let_pass(count):
        until = server.camera("a")["frames"] + count
        eventually(lambda: server.camera("a")["frames"] > until)

    def marked_take(label):
        server.reaches("a", "streaming")
        take = server.http.post("/v1/cameras/a/takes").json()["id"]
        let_pass(4)
        before = number_now()
        assert server.http.post(f"/v1/takes/{take}/marks", json={"label": label}).is_success
        seen[label] = before, number_now()
        let_pass(25)
        return take

    def recordings():
        return server.http.get("/v1/recordings").json()["recordings"]

    with serving(tmp_path, config) as server:
        take = marked_take("stopped")
        assert server.http.post("/v1/cameras/a/takes").status_code == 409
        assert not recordings()
        assert server.http.post(f"/v1/takes/{take}/stop").json()["warning"] is None
        marked_take("worker killed")
        server.workers()[0].kill()
        eventually(lambda: len(recordings()) == 2)
        marked_take("service killed")
        server.process.kill()
    with serving(tmp_path, {}) as server:
        eventually(lambda: len(recordings()) == 3)
        assert sum("SIGKILL" in (x["warning"] or "") for x in recordings()) == 1

    examples = [e for e in read_examples(tmp_path / "data/recordings") if e.label != "none"]
    assert {example.label for example in examples} == set(seen)
    for example in examples:
        numbers = planes(example.clip.path)[example.positions(example.clip.times_s()), 0, 0, 0]
        before, after = seen[example.label]
        assert (int(numbers[0]) - before) % 250 <= (after - before) % 250
        assert len(numbers) >= 5


def test_a_full_disk_refuses_recordings_and_predictions_go_on(tmp_path, models):
    small = mounted("mkdir data && mount -t tmpfs -o size=20m tmpfs data")
    config = eventful(tmp_path, models, clips={"keep": True})
    with serving(tmp_path, config, prefix=small) as server:
        eventually(lambda: server.http.get("/v1/events").json()["events"])
        refused = server.http.post("/v1/cameras/a/recordings", json={"label": "x", "seconds": 1})
        assert (refused.status_code, "disk is too full" in refused.text) == (507, True)
        assert server.http.get("/health/ready").status_code == 200


def test_models_come_change_and_go_while_it_runs(tmp_path, float_bundle):
    def install(name, labels):
        shutil.copytree(float_bundle, tmp_path / "models" / name, dirs_exist_ok=True)
        card = tmp_path / "models" / name / "model.json"
        card.write_text(json.dumps(json.loads(card.read_text()) | {"labels": labels}))

    def answers(server, model, label):
        with server.stream() as stream:
            return any(
                (p["model"], p["label"]) == (model, label) for p in messages(stream, "prediction")
            )

    def catalog():
        return server.http.get("/v1/models").json()

    np.save(tmp_path / "clip.npy", blobs("left", 32))
    np.save(tmp_path / "plain.npy", blobs("left", 32)[:, 0])
    config = {"cameras": {"a": replayed("clip.npy", None), "plain": replayed("plain.npy", None)}}
    with serving(tmp_path, config) as server:
        assert server.http.put("/v1/cameras/a/model", json={"model": "new"}).status_code == 422
        install("new", ["one", "none", "x"])
        eventually(lambda: catalog()["models"])
        assert (
            server.http.put("/v1/cameras/a/model", json={"model": "new"}).json()["model"] == "new"
        )
        assert answers(server, "new", "one")
        assert "layout" in server.http.put("/v1/cameras/plain/model", json={"model": "new"}).text

        (tmp_path / "models/new/step.onnx").write_text("half a file")
        assert "step.onnx" in eventually(lambda: catalog()["problems"])["new"]
        assert answers(server, "new", "one")
        shutil.copy(float_bundle / "step.onnx", graph := tmp_path / "models/new/step.onnx")
        spoilt = onnx.load(graph)
        for weights in (w for w in spoilt.graph.initializer if "output.bias" in w.name):
            weights.raw_data = np.full(3, np.nan, np.float32).tobytes()
        onnx.save(spoilt, graph)
        eventually(lambda: "not numbers" in catalog()["problems"].get("new", ""))
        assert answers(server, "new", "one")
        install("new", ["two", "none", "x"])
        assert answers(server, "new", "two")
        assert not catalog()["problems"]

    with serving(tmp_path, config) as server:
        assert server.camera("a")["model"] == "new"
        shutil.rmtree(tmp_path / "models/new")
        assert "no bundle named new" in eventually(lambda: server.camera("a")["cause"])
        assert (catalog()["models"], server.http.get("/health/ready").status_code) == ([], 503)


@pytest.mark.parametrize(("full_size", "shape"), [(False, (4, 8, 10)), (True, (4, 16, 20))])
def test_an_events_four_planes_share_the_recording_size(tmp_path, bundle, full_size, shape):
    config = eventful(tmp_path, bundle.parent, clips={"keep": True, "full_size": full_size})
    config["cameras"]["a"]["recording"] = {"size": "20x16"}
    with serving(tmp_path, config) as server, server.stream() as stream:
        ended = next(event for event in messages(stream, "event") if event["phase"] == "end")
        content = server.http.get(f"/v1/events/{ended['id']}/clip").content
    (path := tmp_path / "clip.mkv").write_bytes(content)
    found = next(Clip(path).frames(polarized=True)).planes().shape
    assert found[0] == 4 and max(np.divide(found[1:], shape[1:])) == 1
