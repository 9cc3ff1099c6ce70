"""What the README promises of a plain install. CI also runs it from a wheel, unconstrained."""

import json

import pytest

from tests.programs import eventually, messages, output, serving


def test_real_video_is_taught_classified_and_served(real_data, tmp_path):
    kth, model = real_data / "actions/kth", tmp_path / "models/mine"
    lines = (kth / "manifest.csv").read_text().splitlines()
    wanted = [x for x in lines if x.startswith(("boxing", "walking")) and "person15" not in x]
    rows = [f"{kth}/{line}" for line in (*wanted[:3], *wanted[-3:])]
    (tmp_path / "labels.csv").write_text("\n".join([lines[0], *rows]))
    output(
        "polaract", "teach", "--data", tmp_path / "labels.csv", "--out", model, "--set=mirror=true"
    )

    video = real_data / "field/video/walk.mp4"  # The walk lasts from 4.4 to 9.3 s.
    answer = json.loads(output("polaract", "classify", video, "--model", model, "--json"))
    [walk] = (event for event in answer["events"] if event["label"] == "walking")
    assert (walk["start_s"], walk["end_s"]) == pytest.approx((4.4, 9.3), abs=1)

    with (
        serving(tmp_path, None, "--source", video, "--model", model) as server,
        server.stream("?after=0") as stream,
    ):
        ends = (event for event in messages(stream, "event") if event["phase"] == "end")
        assert (event := next(ends))["label"] == answer["events"][0]["label"]
        assert server.http.get(f"/v1/events/{event['id']}/picture?time_s=1").is_success
        assert server.http.get(f"/v1/events/{event['id']}/replay").is_success


def test_the_demo_predicts(tmp_path):
    with serving(tmp_path, None, "--demo") as server:
        eventually(lambda: server.camera("demo")["predictions"], 90)
