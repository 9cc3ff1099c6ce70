"""How time and memory grow with ten times the footage, recordings, marks, events or cycles.

python -m benchmarks.growth [WORD...]

Only the parts with all of the words in their name are run.
"""

import json
import os
import re
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks import footage
from benchmarks.speed.timing import table
from polaract.clips.recording import write_recording
from polaract.schemas import CycleMessage, StepMessage
from polaract.storage.database import Database
from tests.programs import BIN, serving

DAYS = 90


def command(*arguments):
    """Its seconds, and the peak memory of its largest process."""
    start_s, quiet = (
        time.monotonic(),
        [(os.POSIX_SPAWN_OPEN, x, os.devnull, os.O_WRONLY, 0) for x in (1, 2)],
    )
    words = [str(each) for each in (BIN / "polaract", *arguments)]
    _, status, usage = os.wait4(os.posix_spawn(words[0], words, os.environ, file_actions=quiet), 0)
    assert status == 0, words
    return time.monotonic() - start_s, usage.ru_maxrss / 1000


def request(server, route, method="GET", **body):
    """Its seconds, and the service's peak memory meanwhile."""
    process, start_s = Path(f"/proc/{server.process.pid}"), time.monotonic()
    (process / "clear_refs").write_text("5")
    with server.http.stream(method, route, timeout=600, **body) as response:
        for _ in response.raise_for_status().iter_raw():
            pass
    [peak_kb] = re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())
    return time.monotonic() - start_s, int(peak_kb) / 1000


def video(folder, times):
    """6 minutes and an hour, of 320x180"""
    os.environ["POLARACT_CACHE"] = str(folder / "cache")
    clip, labels = footage.long_video(180, 18 * times), footage.long_labels(180, 18 * times)
    yield "`teach`", command("teach", "--data", labels, "--out", model := folder / "model")
    yield "`evaluate`", command("evaluate", model, "--data", labels)
    job = "--procedure", footage.procedure()
    yield "`classify` with a procedure", command("classify", clip, "--model", model, *job)


def recordings(folder, times):
    """200 and 2,000 recordings, and 1,000 and 10,000 marks on one"""
    frames = [(float(n), np.full((1, 8, 8), n % 256, np.uint8)) for n in range(10_001)]
    write_recording(long := folder / "long.mkv", frames, 1)
    write_recording(short := folder / "short.mkv", frames[:5], 1)
    for number in range(200 * times):
        path = folder / f"data/recordings/label{number % 5}/{number}.mkv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(short)
    marks = [{"label": "a", "start_s": n, "end_s": n + 0.5} for n in range(1000 * times)]
    with serving(folder, {}) as server:
        uploaded = server.http.post("/v1/recordings", content=long.read_bytes()).json()
        route = f"/v1/recordings/{uploaded['id']}"
        yield "Saving marks", request(server, route, "PATCH", json={"marks": marks})
        yield "Listing", request(server, "/v1/recordings")
        yield "Their manifest", request(server, "/v1/recordings?format=csv")
    yield "`backup`", command("backup", folder / "copy", "--config", folder / "polaract.yaml")


def fill(folder, query, rows):
    (folder / "data").mkdir()
    with (
        closing(Database(folder / "data/events.sqlite3")) as database,
        database.transaction() as db,
    ):
        db.executemany(query, rows)


def starts_s(count):
    return enumerate((time.time() - np.linspace(DAYS * 86400, 0, count)).tolist())


def events(folder, times):
    """100,000 and a million, over 90 days"""
    fill(
        folder,
        "INSERT INTO events (key, camera, label, start_s, last_s, sequence, model, phase, score) "
        "VALUES (?, ?, ?, ?, ?, ?, 'm', 'end', 0.9)",
        (
            (f"{n:032x}", f"c{n % 4}", f"label{n % 5}", s, s + 2, n + 1)
            for n, s in starts_s(100_000 * times)
        ),
    )
    with serving(folder, {}) as server:
        yield "A page of one label", request(server, "/v1/events?label=label1")
        yield "Counts by day", request(server, "/v1/events/counts?by=day")
        yield "All as CSV", request(server, "/v1/events?format=csv")


def cycles(folder, times):
    """20,000 and 200,000, of five steps"""
    start, end = (now := datetime.now(UTC)) - timedelta(seconds=9), now
    steps = [StepMessage(label=x, start=start, end=end, seconds=9, score=1) for x in "abcde"]
    about = {
        "phase": "end",
        "camera": "c",
        "model": "m",
        "procedure": "p",
        "result": "ok",
        "key": "",
    }
    cycle = CycleMessage(
        **about, start=start, end=end, steps=steps, faults=[], next=[], reason=None
    )
    body = cycle.model_dump(mode="json")
    fill(
        folder,
        "INSERT INTO cycles (id, key, camera, procedure, phase, result, start_s, last_s, body) "
        "VALUES (?, ?, 'c', 'p', 'end', 'ok', ?, ?, ?)",
        (
            (n + 1, n, s, s + 9, json.dumps(body | {"id": n + 1}))
            for n, s in starts_s(20_000 * times)
        ),
    )
    with serving(folder, {}) as server:
        yield "A page", request(server, "/v1/cycles")
        yield "A step that none has", request(server, "/v1/cycles?label=other")
        yield "All as CSV", request(server, "/v1/cycles?format=csv")


def rows(part):
    found = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            found.append(dict(part(Path(folder), times)))
    for name, (small_s, small_mb) in found[0].items():
        large_s, large_mb = found[1][name]
        seconds, memory = f"{small_s:.2f}, {large_s:.2f}", f"{small_mb:.0f}, {large_mb:.0f}"
        yield name, seconds, f"{large_s / small_s:.1f}", memory


if __name__ == "__main__":
    for part in (video, recordings, events, cycles):
        if all(word in part.__name__ for word in sys.argv[1:]):
            table([f"{part.__name__}: {part.__doc__}", "Seconds", "Ratio", "Peak MB"], rows(part))
