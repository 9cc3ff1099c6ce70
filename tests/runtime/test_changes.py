"""Changing a running service: its zones, its models and its whole configuration."""

import json
import shutil
import signal
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest

from polaract import teach
from tests.programs import eventually, messages, replayed, serving, write_config
from tests.samples import blobs
from tests.teaching import footage

RULES = {"start_score": 0.5, "min_duration_s": 0.1}
HALVES = {"l": {"box": [0, 0, 0.5, 1]}, "r": {"box": [0.5, 0, 0.5, 1]}}


@pytest.fixture
def config(tmp_path, bundle):
    """A camera that sees one blob drift to the left, beside one that drifts to the right."""
    for name in ("blobs", "other"):
        shutil.copytree(bundle, tmp_path / "models" / name)
    np.save(tmp_path / "two.npy", np.concatenate([blobs("left", 32), blobs("right", 32)], axis=3))
    return {"events": dict(RULES), "cameras": {"a": replayed("two.npy") | {"zones": HALVES}}}


def labels(server):
    return {zone["name"]: (zone["model"], zone["label"]) for zone in server.camera("a")["zones"]}


def test_zones_have_their_own_everything_and_change_without_restarting_capture(tmp_path, config):
    with serving(tmp_path, config) as server:
        eventually(lambda: labels(server) == {"l": ("blobs", "left"), "r": ("blobs", "right")})
        [event] = server.http.get("/v1/events?zone=r").json()["events"]
        assert (event["zone"], event["label"], event["phase"] != "end") == ("r", "right", True)
        series = 'polaract_events_total{camera="a",label="right",model="blobs",zone="r"} 1'
        assert series in server.http.get("/metrics").text
        order = {"label": "x", "seconds": 0.5, "zone": "r"}
        made = server.http.post("/v1/cameras/a/recordings", json=order).json()
        assert (made["width"], made["frames"]) == (32, 11)  # At the model's 20 fps.

        [worker] = server.workers()
        zones = {"r": HALVES["r"], "new": HALVES["l"] | {"model": "other"}}
        assert server.http.put("/v1/cameras/a/zones", json={"zones": zones}).is_success
        changed = {"r": ("blobs", "right"), "new": ("other", "left")}
        eventually(lambda: labels(server) == changed)
        assert [e["id"] for e in server.http.get("/v1/events?zone=r").json()["events"]] == [
            event["id"]
        ]
        for wrong in ({"box": [0, 0, 2, 1]}, HALVES["l"] | {"model": "gone"}):
            assert (
                server.http.put("/v1/cameras/a/zones", json={"zones": {"x": wrong}}).status_code
                == 422
            )
        off = server.http.put("/v1/cameras/a/model", json={"model": None}).json()
        assert "blobs is switched off through the API" in off["cause"]
        assert (server.workers(), server.camera("a")["restarts"]) == ([worker], 0)

    with serving(tmp_path, config) as server:  # The zones stay, and the model is back.
        eventually(lambda: labels(server) == changed)


def test_reloads_disturb_only_what_changed_and_a_bad_file_changes_nothing(tmp_path, config):
    def reloaded(**changes):
        write_config(tmp_path, config | changes)
        return server.http.post("/v1/reload")

    with serving(tmp_path, config) as server, server.stream("?camera=a", max_queue=None) as socket:
        eventually(lambda: all(label not in (None, "none") for _, label in labels(server).values()))
        [worker], cameras = server.workers(), config["cameras"]
        for turn in range(20):
            other = replayed("two.npy", ["blobs", "other"][turn % 2])
            more = {"b": other | {"events": {"end_after_s": turn}}} if turn % 10 < 9 else {}
            assert reloaded(cameras=cameras | more).is_success
            assert server.http.get("/v1/cameras/b").is_success == bool(more)

        for changes, words in [
            ({"cameras": {"b": replayed("gone.npy")}}, "gone.npy"),
            ({"cameras": {"b": replayed("two.npy", "gone")}}, "cameras.b.model"),
            ({"cameras": {}, "data": "elsewhere"}, "data needs a restart"),
            ({"camras": {}}, "did you mean cameras"),
        ]:
            assert words in reloaded(**changes).json()["detail"]
        assert "polaract_reload_failed 1" in server.http.get("/metrics").text

        write_config(tmp_path, config | {"cameras": cameras | {"c": replayed("two.npy")}})
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: server.http.get("/v1/cameras/c").is_success)
        report = eventually(lambda: (a := server.camera("a"))["predictions"] > 160 and a)
        events = server.http.get("/v1/events?camera=a").json()["events"]
        left = (p for p in messages(socket, "prediction") if p["zone"] == "l")
        lasts = [p["window"]["last_frame"] for p in islice(left, report["predictions"] // 2 - 40)]
        assert {b - a for a, b in pairwise(lasts)} == {1}
        assert (worker.is_running(), report["gaps"], report["windows_skipped"]) == (True, 0, 0)
        assert [event["end"] for event in events] == [None, None]


def test_a_blind_camera_says_so_and_is_not_ready(tmp_path, models):
    np.save(tmp_path / "clip.npy", np.concatenate([blobs("none", 50), 0 * blobs("none", 400)]))
    with serving(tmp_path, {"models": models, "cameras": {"a": replayed("clip.npy")}}) as server:
        assert server.reaches("a", "blind")["cause"] == "the picture is black"
        assert server.http.get("/health/ready").status_code == 503
        metrics = server.http.get("/metrics").text
        assert 'polaract_bad_pictures_total{camera="a",cause="black"} 1' in metrics
        assert server.http.get("/v1/events").json()["events"] == []


def test_a_source_needs_no_configuration_and_its_password_shows_nowhere(tmp_path, bundle):
    np.save(tmp_path / "clip.npy", blobs("left", 32))
    with serving(tmp_path, None, "--source=clip.npy", "--fps=20", "--model", bundle) as server:
        assert server.reaches("camera", "streaming")["model"] == "blobs"

    url = f"rtsp://ann:hunter2@127.0.0.1:{server.port}/x?key=hunter2"
    with serving(tmp_path, None, "--source", url) as server:
        shown = [json.dumps(server.reaches("camera", "offline")), server.http.get("/metrics").text]
        shown.append(Path(f"/proc/{server.process.pid}/cmdline").read_text())
    assert not any("hunter2" in text for text in [*shown, server.log.read_text()])


def test_a_chosen_model_outlasts_being_switched_off_but_not_its_camera(tmp_path, config):
    def reloaded(**cameras):
        write_config(tmp_path, config | {"cameras": cameras})
        assert server.http.post("/v1/reload").is_success
        return cameras and (server.camera("a")["model"], list(labels(server)))

    def choose():
        server.http.put("/v1/cameras/a/model", json={"model": "other"})
        server.http.put("/v1/cameras/a/zones", json={"zones": {"drawn": HALVES["l"]}})

    shutil.copy(tmp_path / "two.npy", tmp_path / "another.npy")
    with serving(tmp_path, config) as server:
        choose()
        off = server.http.put("/v1/cameras/a/model", json={"model": None}).json()
        assert "other is switched off" in off["cause"]
    with serving(tmp_path, config) as server:
        own, chosen, configured = (
            config["cameras"]["a"],
            ("other", ["drawn"]),
            ("blobs", ["l", "r"]),
        )
        assert reloaded(a=own) == chosen
        assert reloaded(a=own | replayed("two.npy", fps=21)) == chosen
        assert reloaded(a=own | replayed("another.npy")) == configured
        assert reloaded(a=own) == chosen
        assert server.http.delete("/v1/cameras/a/model").json()["model"] == "blobs"
        choose(), reloaded()
        assert reloaded(a=own) == configured


def test_a_missing_model_and_a_misplaced_bundle_are_named(tmp_path, config):
    models = tmp_path / "models"
    with serving(tmp_path, config) as server:
        server.reaches("a", "streaming")
        (models / "unzipped").mkdir(), (models / "notes").mkdir()
        (models / "blobs").rename(models / "unzipped/blobs")
        shutil.copytree(models / "other", models / "bare", ignore=shutil.ignore_patterns("*.json"))
        assert "no bundle named blobs" in server.reaches("a", "no_model")["cause"]
        problems = server.http.get("/v1/models").json()["problems"]
        assert problems.keys() == {"unzipped", "bare"}
        assert "one folder too deep" in problems["unzipped"] and "no model.json" in problems["bare"]
        (models / "unzipped/blobs").rename(models / "blobs")
        server.reaches("a", "streaming")


def test_a_doubt_shows_on_the_camera_in_its_metrics_and_on_its_event(tmp_path):
    clips = {x: [footage.moving(x, seed) for seed in range(4)] for x in ("left", "right")}
    teach(clips, tmp_path / "models/square", fps=footage.FPS)
    steps = [(0, 0)] * 15 + [(1.6, 0)] * 36 + [(0, 0)] * 15
    clip = footage.filmed(np.array([19, 36]) + np.cumsum(steps, axis=0))
    clip[30:] = np.roll(clip[30:], 7, 1)
    np.save(tmp_path / "clip.npy", clip)
    camera = replayed("clip.npy", "square", fps=footage.FPS)
    with (
        serving(tmp_path, {"cameras": {"a": camera}}) as server,
        server.stream("?after=0") as stream,
    ):
        report = eventually(lambda: (a := server.camera("a"))["doubt"] and a)
        assert (report["state"], report["doubt"]) == ("streaming", "knocked")
        assert 'camera_doubt{camera="a",cause="knocked"} 1' in server.http.get("/metrics").text
        end = next(event for event in messages(stream, "event") if event["phase"] == "end")
        assert (end["label"], end["doubts"]) == ("right", ["knocked"])
        assert server.http.get(f"/v1/events/{end['id']}").json()["doubts"] == ["knocked"]


ADDRESS = "rtsp://admin:Hunter2@127.0.0.1:1/live?key=Hunter2"
SLIPS = [
    f"source: {{type: stream, url:{ADDRESS.partition('?')[0]}}}",
    f"source:\n      type: stream\n      url:{ADDRESS}",
    f"source:\n      url:{ADDRESS}",
    f"source: {{type: file, path: '{ADDRESS}'}}",
    "source: {type: file, path: 'admin:Hunter2@127.0.0.1/live'}",
    "source: {type: stream, url: rtsp://admin:a,Hunter2@127.0.0.1}",
    f"source: {{type: '{ADDRESS}'}}",
    f"source: {{type: genicam, producer: '{ADDRESS}'}}",
    f"source: {{type: simulated}}\n    model: '{ADDRESS}'",
    f"source: {{type: simulated}}\n  '{ADDRESS}': 1",
    f"source: {{type: simulated}}\nevents: {{mqtt: {{host: '{ADDRESS}'}}}}",
]


def test_an_address_in_the_wrong_place_is_refused_and_its_password_shows_nowhere(tmp_path):
    with serving(tmp_path, {}) as server:
        for slip in SLIPS:
            (tmp_path / "polaract.yaml").write_text(f"cameras:\n  a:\n    {slip}\n")
            answer = server.http.post("/v1/reload")
            assert answer.status_code == 422
            shown = answer.text + server.http.get("/v1/overview").text + server.log.read_text()
            assert "hunter2" not in shown.lower(), slip
