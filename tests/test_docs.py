"""The manual's commands and examples, run in a folder that holds the files that they name."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import filterfalse
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
import typer
from pydantic import TypeAdapter
from typer.testing import CliRunner

from polaract.cli import app as cli
from polaract.clips.recording import write_recording
from polaract.config import Config
from polaract.procedure import Procedure
from polaract.schemas import Message
from polaract.settings import parse_yaml
from polaract_exporter import cli as exporter_cli
from polaract_exporter.onnx_export import write_onnx
from tests.browser import browser_page
from tests.in_process import running
from tests.programs import eventually, replayed, run, serving
from tests.runtime.eventful import eventful
from tests.samples import FPS, QUICK, blobs, mosaic, write_video
from tests.teaching.footage import recording

ROOT = Path(__file__).parents[1]
URL = "http://127.0.0.1:8000"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"polaract": cli.app, "polaract-exporter": exporter_cli.app}
# These need a camera, a cluster, other data or minutes. Other tests run their like.
ONLY_PARSED = re.compile(
    r"serve|cameras$|--cluster|actar(-ablation)? --data|PHSPD|simulate|--procedure|bench$"
)
SHORTER = {"polaract-exporter train": [f"--set={x}" for x in [*QUICK, "epochs=1", "validation=0"]]}
ENDLESS = re.compile(r"\.stream(_async)?\(")
HIDE_TORCH = """import sys
class NoTorch:
    def find_spec(name, *_):
        if name.partition(".")[0] in ("torch", "timm", "safetensors"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoTorch)
"""
FROM_THE_WHEEL = """import importlib.util, sys, polaract
assert polaract.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
"""


def blocks(language, pages=PAGES):
    texts = (page.read_text() for page in pages)
    return [
        x for text in texts for x in re.findall(f"^```{language}\n(.*?)^```", text, re.M | re.S)
    ]


def cells(page):
    """The page's Python examples that come to an end."""
    return list(filterfalse(ENDLESS.search, blocks("python", [page])))


def commands(*programs):
    lines = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    split = (shlex.split(line, comments=True) for line in dict.fromkeys(lines))
    return [words for words in split if words and words[0] in programs]


class Own(torch.nn.Module):
    def forward(self, x):
        return torch.stack([x.mean((1, 2, 3, 4)), x.amax((1, 2, 3, 4))], 1)


@pytest.fixture(scope="module")
def place(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(bundle, folder / "models/table")
    shutil.copytree(ROOT / "models/demo", folder / "models/demo")
    shutil.copytree(ROOT / "tests/stored/1/data/recordings", folder / "data/recordings")
    shutil.copytree(folder / "data/recordings", folder / "more-clips")
    shutil.copyfile(next(folder.glob("more-clips/left/*.mkv")), folder / "clip.mkv")
    write_video(folder / "walk.mkv", mosaic(blobs("left")))
    np.save(folder / "mosaic.npy", mosaic(blobs("left")[0]))
    np.save(folder / "walk.npy", blobs("left"))
    write_onnx(Own(), {"x": torch.rand(1, 8, 16, 16, 1)}, ["y"], folder / "own.onnx")
    config = eventful(folder, folder / "models")
    np.save(folder / "turns.npy", np.load(folder / "turns.npy").repeat(4, 2).repeat(4, 3))
    config["cameras"] = {"bench": replayed("turns.npy", "table", fps=FPS)}
    with serving(folder, config, port=8000) as server:
        server.reaches("bench", "streaming")
        yield folder


@pytest.mark.parametrize("words", commands(*PROGRAMS), ids=" ".join)
def test_each_command_has_the_options_that_it_is_given(words):
    command = typer.main.get_command(PROGRAMS[words[0]]).commands[words[1]]
    assert not command.make_context(words[1], words[2:]).args


def served_models():
    return [model["name"] for model in httpx.get(f"{URL}/v1/models").json()["models"]]


def test_the_commands_run(place, monkeypatch):
    """In this process, since starting one for each would take most of the time."""
    monkeypatch.chdir(place)
    runnable = [w for w in commands(*PROGRAMS, "curl") if not ONLY_PARSED.search(" ".join(w))]
    assert len(runnable) >= 10
    for words in runnable:
        if model := re.search(r"/v1/models/(\w+)/", words[-1]):
            eventually(lambda name=model[1]: name in served_models())
        if words[0] == "curl":
            subprocess.run([*words, "--fail"], check=True, capture_output=True)
            continue
        arguments = [*words[1:], *SHORTER.get(" ".join(words[:2]), [])]
        result = CliRunner().invoke(PROGRAMS[words[0]], arguments, catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)


def test_the_readme_goes_from_a_take_to_a_checked_procedure(tmp_path):
    def take(path, labels, seed):
        frames, rows = recording(labels.split(), seed, pause=32)
        write_recording(path, ((n / 12.5, frame[None]) for n, frame in enumerate(frames)), 12.5)
        return rows

    def command(part):
        return next(words for words in commands("polaract") if part in " ".join(words))

    marks = take(tmp_path / "take.mkv", "left right " * 5, 0)
    with running({}, tmp_path) as own:  # As the page does.
        id = own.client.upload(tmp_path / "take.mkv").id
        own.client.label_recording(id, marks)
    take(tmp_path / "shift.mkv", "left right right left right", 1)
    (tmp_path / "job.yaml").write_text(blocks("yaml", [ROOT / "README.md"])[1])
    report = run(*command("teach --data data/recordings --out models/mine"), cwd=tmp_path).stdout
    assert "left, right" in report
    printed = run(*command("classify shift.mkv"), cwd=tmp_path).stdout
    assert re.findall(r"s  (ok|fault|unsure)", printed) == ["ok", "fault", "ok"]
    with serving(tmp_path, None, *command("serve --source shift.mkv")[2:]) as server:
        [first] = eventually(lambda: server.http.get("/v1/cycles").json()["cycles"][-1:], 60)
    assert (first["procedure"], first["steps"][0]["label"]) == ("job", "left")


@pytest.mark.parametrize("words", commands("make"), ids=" ".join)
def test_each_make_target_exists(words):
    subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize(
    "program", list(filter(ENDLESS.search, blocks("python"))), ids=lambda x: x[-30:].strip()
)
def test_the_python_examples_that_read_the_stream(place, program):
    command = ["timeout", "60", sys.executable, "-u", "-c", program]
    with subprocess.Popen(command, cwd=place, stdout=subprocess.PIPE, text=True) as process:
        assert any("bench" in line for line in process.stdout)
        process.terminate()


@pytest.mark.parametrize("page", [x for x in PAGES if cells(x)], ids=lambda x: x.name)
def test_the_other_python_examples_run_as_a_notebooks_cells(place, page, monkeypatch):
    monkeypatch.chdir(place)
    names = {}
    for cell in cells(page):
        exec(cell, names)


def test_the_librarys_script_teaches_and_prints_events_without_torch(tmp_path):
    """.ci/run names a Python that has only the wheel. Elsewhere torch is hidden from this one."""
    footage, script = blocks("python", [ROOT / "docs/library.md"])[:2]
    assert len(script.splitlines()) <= 15
    python, prelude = [sys.executable], HIDE_TORCH
    if installed := os.environ.get("POLARACT_WHEEL_PYTHON"):
        python, prelude = [installed, "-I"], FROM_THE_WHEEL
    for program in (footage, prelude + script):
        result = subprocess.run(
            [*python, "-c", program], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
    events = re.findall(r"^(\w+) from (\S+) to (\S+) s$", result.stdout, re.M)
    assert [label for label, _, _ in events] == ["right", "left", "right"]
    true_s = [(3, 4.5), (7.5, 9), (12, 13.5)]
    assert np.array([times for _, *times in events], float) == pytest.approx(
        np.array(true_s), abs=0.6
    )


def test_the_browser_example_reads_the_stream(place):
    [program] = blocks("js")
    with browser_page() as page:
        page.goto(URL)
        with page.expect_console_message(lambda message: "bench" in message.text):
            page.evaluate(f"() => {{ {program} }}")


def test_the_configurations_and_messages_are_valid():
    for text in blocks("yaml"):
        kind = Procedure if text.startswith("steps:") else Config
        assert kind.checked(parse_yaml(text, "the manual"), "the manual").model_fields_set
    sent = (text for text in blocks("json") if "type" in json.loads(text))
    kinds = {TypeAdapter(Message).validate_json(text).type for text in sent}
    assert kinds == {"prediction", "event", "cycle", "idle", "status"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}
