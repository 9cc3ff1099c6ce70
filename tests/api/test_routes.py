import io
import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus

from polaract import split_angles
from polaract.api import metrics
from polaract.config import Config
from polaract.runtime.service import Service
from tests.needs import need
from tests.programs import messages, output
from tests.samples import blobs, mosaic, write_video


def test_models_are_listed_with_labels_and_device(server, model):
    [listed] = server.http.get("/v1/models").json()["models"]
    assert (listed["name"], listed["device"], listed["size"]) == ("blobs", model.device, "32x24")
    assert listed["labels"] == ["left", "none", "right"]


def test_form_body_and_command_give_the_same_answer(server, bundle, tmp_path):
    path = write_video(tmp_path / "clip.mkv", mosaic(blobs("right", 40)))
    url = "/v1/models/blobs/classify?layout=Mosaic"
    as_form = server.http.post(url, files={"file": ("clip.mkv", path.read_bytes())}).json()
    assert (as_form["label"], len(as_form["timeline"])) == ("right", 6)
    assert server.http.post(url, content=iter([path.read_bytes()])).json() == as_form
    printed = output(
        "polaract", "classify", path, "--model", bundle, "--layout", "mosaic", "--json"
    )
    assert json.loads(printed) == as_form


def test_the_stream_opens_with_a_status_and_then_predicts(server):
    with server.stream("?camera=bench") as socket:
        status = json.loads(socket.recv())
        prediction = next(messages(socket, "prediction"))
    assert (status["type"], status["camera"]) == ("status", "bench")
    assert (prediction["model"], prediction["label"]) == ("blobs", "left")
    assert prediction["score"] == max(prediction["scores"].values())
    assert prediction["window"]["last_frame"] - prediction["window"]["first_frame"] == 34
    assert 0 < prediction["latency_ms"] < 2000


def test_an_unknown_camera_is_refused_by_name(server):
    with pytest.raises(InvalidStatus) as refusal, server.stream("?camera=nobody"):
        pass
    assert b"nobody" in refusal.value.response.body


@pytest.mark.parametrize(
    ("method", "url", "status", "words"),
    [
        ("GET", "/v1/events?lable=up", 422, "did you mean label"),
        ("GET", "/v1/events?label=a&label=b", 422, "more than once"),
        ("GET", "/v1/cameras/bench/snapshot?zone=x", 404, "no zone named x"),
        ("GET", "/nowhere", 404, "Not Found"),
        ("GET", "/v1/cameras/nobody", 404, "bench, plain"),
        ("GET", "/v1/cameras/bench/snapshot?view=x", 422, "view"),
        ("GET", "/v1/cameras/plain/snapshot?view=aop", 409, "layout"),
        ("POST", "/v1/models/nobody/classify", 404, "blobs"),
        ("POST", "/v1/models/blobs/classify?fps=nan", 422, "fps"),
        ("POST", "/v1/models/blobs/classify?layout=round", 422, "color-mosaic"),
        ("POST", "/v1/models/blobs/classify?cell=0,0,0,0", 422, "cell"),
    ],
)
def test_errors_are_problem_details(server, method, url, status, words):
    response = server.http.request(method, url)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert words in response.json()["detail"]


def test_every_route_refuses_an_unknown_parameter(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            answer = server.http.request(method, re.sub("{.*?}", "1", path) + "?odd=1")
            assert (path, "unknown parameter odd" in answer.text) == (path, True)
    with pytest.raises(InvalidStatus, match="422"), server.stream("?camra=bench"):
        pass


def test_snapshots_show_the_sources_own_values(server):
    def snapshot(view, camera="bench"):
        return server.http.get(f"/v1/cameras/{camera}/snapshot?view={view}").content

    raw, sensor = (np.load(io.BytesIO(snapshot(view))) for view in ("raw", "sensor"))
    pictures = mosaic(blobs("left", 32))
    assert raw.dtype == np.uint8
    assert any(np.array_equal(raw, planes.round()) for planes in split_angles(pictures))
    assert any(np.array_equal(sensor[..., 0], picture) for picture in pictures)
    for view, shape in {
        "intensity": 24,
        "aop": 24,
        "dop": 24,
        "no-glare": 24,
        "angles": 48,
    }.items():
        assert len(cv2.imdecode(np.frombuffer(snapshot(view), np.uint8), cv2.IMREAD_COLOR)) == shape
    assert np.load(io.BytesIO(snapshot("raw", "plain"))).shape == (4, 48, 64)


def test_cameras_report_their_rates(server):
    bench, plain = server.http.get("/v1/cameras").json()["cameras"]
    assert (bench["fps"], bench["saturated"], bench["layout"]) == (20, 0, "mosaic")
    assert (plain["state"], plain["model"], plain["predictions"]) == ("streaming", None, 0)


def test_metrics_count_predictions_and_pass_promtool(server):
    before, text = server.camera("bench")["predictions"], server.http.get("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    total = sum(s.value for s in samples if s.name == "polaract_predictions_total")
    assert before - 1 <= total <= server.camera("bench")["predictions"]
    need(shutil.which("promtool"), "promtool comes with Prometheus")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_the_docs_are_typed_and_need_no_other_host(server):
    schemas = server.http.get("/openapi.json").json()["components"]["schemas"]
    assert {"Classification", "CameraReport", "PredictionMessage", "StatusMessage"} <= set(schemas)
    assert "//" not in server.http.get("/docs").text.split("<script>")[0].replace("<!", "")


def test_json_sent_as_a_form_is_told_its_content_type(server):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = server.http.put("/v1/cameras/bench/model", content='{"model": null}', headers=form)
    assert (answer.status_code, "application/json" in answer.json()["detail"]) == (415, True)


def test_series_of_a_zone_that_is_gone_are_dropped_after_a_while(tmp_path, monkeypatch):
    service = Service(Config.checked({}, "the test", folder=tmp_path))
    own = metrics.Metrics(service)
    about = {"camera": "a", "zone": "old", "model": "m", "label": "wave"}
    service.listeners[-1](SimpleNamespace(type="prediction", score=1, latency_ms=1, **about))
    for kept_s, expected in ((3600, 1), (0, None)):
        monkeypatch.setattr(metrics, "UNUSED_SERIES_KEPT_S", kept_s)
        list(own.collect())
        assert own.registry.get_sample_value("polaract_predictions_total", about) == expected
    with service.running():
        pass
