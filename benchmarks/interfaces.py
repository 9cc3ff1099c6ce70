"""Each feature's time through each interface, on small and large inputs, beside its limit.

python -m benchmarks.interfaces [WORD...]

Only the rows with all of the words are timed. The limit is decoding alone, on all cores, for a
command with the imports that it can't do without, and for an upload with storing it.
KTH needs POLARACT_TEST_DATA.
"""

import csv
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil

import polaract
from benchmarks import footage
from benchmarks.speed.service import cpu_s
from benchmarks.speed.timing import table
from polaract.clips.reader import Clip
from polaract.clips.recording import write_recording
from polaract.sources.simulated.tasks import FPS
from tests.programs import eventually, output, serving

IMPORTS = "import onnxruntime, av, cv2"


class Input(NamedTuple):
    title: str
    path: Path
    layout: str
    fps: float


def inputs():
    return [
        Input("20 s of a take, 4x204x171", footage.take(204), "quad", FPS),
        Input("20 s of a take, 4x612x512", footage.take(612), "quad", FPS),
        Input("20 s of H.264, 1920x1080", footage.video(1080), "intensity", 25),
        Input("20 s of raw mosaics, 1.25 GB", footage.mosaics(), "mosaic", FPS),
    ]


class Time(NamedTuple):
    wall_s: float
    cpu_s: float


def timed(job, others=()):
    """The best of up to three tries. CPU time includes ended children's, and that of `others`."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        own_s = time.process_time() + children.ru_utime + children.ru_stime
        return np.array([time.monotonic(), own_s + cpu_s(others)])

    tries, end_s = [], time.monotonic() + 1.2
    while len(tries) < 3 and time.monotonic() < end_s:
        before = now()
        job()
        tries.append(now() - before)
    return Time(*np.min(tries, axis=0))


@cache
def imports_alone():
    return timed(partial(subprocess.run, [sys.executable, "-c", IMPORTS], check=True))


@cache
def decoding_alone(path):
    """No pixel is converted. An array is read once."""

    def decode():
        if path.suffix == ".npy":
            return np.load(path, mmap_mode="r").max()
        with av.open(path) as container:
            container.streams.video[0].thread_type = "AUTO"
            return sum(1 for _ in container.decode(video=0))

    decode()  # So that it is read from memory.
    return timed(decode)


def imports_and_decoding(*paths):
    return Time(*np.sum([imports_alone(), *map(decoding_alone, paths)], axis=0))


def storing_and_decoding(path):
    """An upload is written to a file as it comes through a socket."""

    def store():
        with tempfile.TemporaryFile() as file:
            subprocess.run(["sh", "-c", 'cat "$0" | cat', path], stdout=file, check=True)

    return Time(*np.add(timed(store), decoding_alone(path)))


def command(*arguments):
    return timed(partial(output, "polaract", *arguments))


def posted(server, name, clip):
    def post():
        with clip.path.open("rb") as file:
            route = f"/v1/models/{name}/classify?layout={clip.layout}&fps={clip.fps}"
            blocks = iter(partial(file.read, 2**20), b"")
            headers = {"Content-Length": str(clip.path.stat().st_size)}
            server().http.post(route, content=blocks, headers=headers).raise_for_status()

    return timed(post, [psutil.Process(server().process.pid)])


def in_library(bundle, clip):
    model = polaract.load_model(bundle)
    return timed(partial(model.classify, clip.path, clip.fps, layout=clip.layout))


def in_a_loop(bundle, clip):
    def loop():
        pipeline = polaract.Pipeline(model)
        for planes, time_s in polaract.read_frames(clip.path, fps=clip.fps, layout=clip.layout):
            pipeline.update(planes, time_s, lossy=clip.layout == "intensity")
        pipeline.finish()

    model = polaract.load_model(bundle)
    return timed(loop)


def kth_manifest(folder):
    """Five clips of each action. Returns it, and their files."""
    source, rows = Path(os.environ["POLARACT_TEST_DATA"], "actions/kth"), defaultdict(list)
    for row in csv.DictReader((source / "manifest.csv").read_text().splitlines()):
        for span in row["ranges"].split():
            rows[row["label"]].append((source / row["path"], row["label"], row["subject"], span))
    chosen = [row for own in rows.values() for row in own[:5]]
    lines = ["path,label,subject,ranges", *(",".join(map(str, row)) for row in chosen)]
    (path := folder / "kth.csv").write_text("\n".join(lines))
    return path, {row[0] for row in chosen}


def teaching(folder, title, data, files):
    outs, limit = (folder / f".{title}{n}" for n in count()), partial(imports_and_decoding, *files)

    def again():
        output("polaract", "teach", "--data", data, "--out", next(outs))
        return timed(lambda: output("polaract", "teach", "--data", data, "--out", next(outs)))

    yield (
        "`teach`",
        title,
        "",
        partial(timed, lambda: footage.teach_afresh(next(outs), data)),
        limit,
    )
    yield "`teach` again", title, "", again, imports_alone


def six_clips(folder):
    """Of three seconds, where the service keeps its recordings."""
    frames = Clip(footage.take(612)).frames(polarized=True)
    for number in range(6):
        (path := folder / f"data/recordings/{'ab'[number % 2]}/{number}.mkv").parent.mkdir(
            parents=True, exist_ok=True
        )
        write_recording(path, ((x.time_s, x.planes()) for x in islice(frames, 38)), FPS)
        yield path


def from_the_page(server):
    http, process = server().http, psutil.Process(server().process.pid)
    start_s, before = time.monotonic(), process.cpu_times()
    http.post("/v1/models/new/teach", json={}).raise_for_status()
    eventually(lambda: http.get("/v1/teaching").json()["job"]["state"] == "done", 300)
    return Time(time.monotonic() - start_s, sum(process.cpu_times()[:4]) - sum(before[:4]))


def rows(folder, stack):
    """Each row's interface, input and model, and the functions that time it and its limit."""
    models = {"STP-Net": polaract.SHIPPED_MODELS / "demo", "taught": footage.taught()}
    os.environ["POLARACT_CACHE"] = str(folder / "cache")

    @cache
    def server():
        (folder / "models").mkdir()
        for bundle in models.values():
            shutil.copytree(bundle, folder / "models" / bundle.name)
        return stack.enter_context(serving(folder, {}))

    def start():
        start_s, process = time.monotonic(), psutil.Process(server().process.pid)
        return Time(time.monotonic() - start_s, cpu_s([process]))

    yield "`--help`", "", "", partial(command, "--help"), imports_alone
    yield "`serve`, until it answers", "", "both", start, imports_alone
    marked, whole = footage.labels(2), partial(imports_and_decoding, footage.recording(2))
    yield from teaching(folder, "A simulated recording", marked, [footage.recording(2)])
    if "POLARACT_TEST_DATA" in os.environ:
        yield from teaching(folder, "30 KTH clips", *kth_manifest(folder))
    short = list(six_clips(folder))
    limit = partial(imports_and_decoding, *short)
    yield "Teaching over REST", "Six clips of 3 s", "", partial(from_the_page, server), limit
    evaluate = partial(command, "evaluate", models["taught"], "--data", marked)
    yield "`evaluate`", "A simulated recording", "taught", evaluate, whole
    explain = partial(command, "explain", short[0], "--model", models["taught"], "--out")
    yield (
        "`explain`",
        "A clip of 3 s",
        "taught",
        partial(explain, folder / "why.png"),
        imports_alone,
    )
    for kind, bundle in models.items():
        archive = partial(command, "classify", folder / "data/recordings", "--model", bundle)
        yield "`classify`", "Six clips of 3 s", kind, archive, limit
    for clip in inputs():
        whole, decoding = (partial(x, clip.path) for x in (imports_and_decoding, decoding_alone))
        upload = partial(storing_and_decoding, clip.path)
        file = clip.path, "--layout", clip.layout, "--fps", clip.fps
        yield "`inspect`", clip.title, "", partial(command, "inspect", *file), whole
        for kind, bundle in models.items():
            job = ["--procedure", footage.procedure()] * (kind == "taught")
            classify = partial(command, "classify", *file, "--model", bundle, *job)
            yield "`classify`", clip.title, kind, classify, whole
            yield "REST", clip.title, kind, partial(posted, server, bundle.name, clip), upload
            yield "`Model.classify`", clip.title, kind, partial(in_library, bundle, clip), decoding
            yield "`Pipeline`", clip.title, kind, partial(in_a_loop, bundle, clip), decoding


def timed_rows(words):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for *names, measure, limit in rows(Path(folder), stack):
            if all(word in " ".join(names) for word in words):
                took, least = measure(), limit()
                figures = *took, least.wall_s, took.wall_s / least.wall_s
                yield [*names, *(f"{figure:.2f}" for figure in figures)]


if __name__ == "__main__":
    header = "Interface", "Input", "Model", "Wall s", "CPU s", "Limit, wall s", "Ratio"
    table(header, timed_rows(sys.argv[1:]))
