import shutil
import threading

from polaract.labels.datasets import read_examples
from polaract.storage import backup
from tests.programs import eventually, output, refusal, serving
from tests.runtime.eventful import eventful


def test_a_backup_of_a_busy_service_restores_all_that_it_had(tmp_path, bundle):
    shutil.copytree(bundle, tmp_path / "models/blobs")
    config, stop = eventful(tmp_path, "models", clips={"keep": True}), threading.Event()
    command = "polaract", "backup", "--config", tmp_path / "polaract.yaml"

    def keep_relabelling():
        while not stop.wait(0.03):
            for label in ("one", "two"):
                server.http.put("/v1/events/1/label", json={"label": label})

    with serving(tmp_path, config) as server:
        eventually(lambda: len(server.http.get("/v1/events").json()["events"]) > 2)
        server.http.put("/v1/events/1/label", json={"label": "one"})
        take = server.http.post("/v1/cameras/a/takes").json()["id"]
        eventually(
            lambda: (
                server.http.post(f"/v1/takes/{take}/marks", json={"label": "x"}).json()["seconds"]
                > 1.5
            )
        )
        server.http.put("/v1/cameras/a/zones", json={"zones": {"z": {"box": [0, 0, 1, 1]}}})
        before = server.http.get("/v1/events").json()["events"]
        (editor := threading.Thread(target=keep_relabelling)).start()
        try:
            output(*command, tmp_path / "copy")
        finally:
            stop.set(), editor.join()
        assert "overwrites nothing" in refusal(*command, tmp_path / "copy")
        assert "outside it" in refusal(*command, tmp_path / "data/recordings/copy")

    for name in ("data", "models"):
        shutil.rmtree(tmp_path / name)
        shutil.copytree(tmp_path / "copy" / name, tmp_path / name)
    with serving(tmp_path, config) as server:
        assert [zone["name"] for zone in server.reaches("a", "streaming")["zones"]] == ["z"]
        for event in before:
            restored = server.http.get(f"/v1/events/{event['id']}").json()
            assert restored["key"] == event["key"] and restored["clip"] >= event["clip"]
        eventually(lambda: server.http.get(f"/v1/recordings/{take}").is_success)
    labels = {example.label for example in read_examples(tmp_path / "data/recordings")}
    assert labels - {"none"} in ({"one", "x"}, {"two", "x"})


def test_a_file_that_moves_while_it_is_copied_is_there_once(tmp_path, monkeypatch):
    for name in ("data/recordings/a/1", "data/recordings/b/2", "data/events.sqlite3"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    moves, copy = [("a/1", "b/1"), ("b/2", "a/2")], shutil.copy2

    def copy_after_a_move(*paths):
        if moves:
            old, new = (tmp_path / "data/recordings" / name for name in moves.pop())
            old.rename(new)
        copy(*paths)

    monkeypatch.setattr(shutil, "copy2", copy_after_a_move)
    backup.back_up(tmp_path / "data", tmp_path / "models", tmp_path / "copy")
    files = (tmp_path / "copy/data/recordings").glob("*/*")
    assert sorted(path.parts[-2:] for path in files) == [("a", "2"), ("b", "1")]
