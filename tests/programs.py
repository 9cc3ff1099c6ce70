"""The installed commands, run as a user runs them."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import yaml
from websockets.sync.client import connect

BIN = Path(sys.executable).parent


def run(program, *arguments, **options):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def output(program, *arguments, **options):
    result = run(program, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(program, *arguments):
    result = run(program, *arguments)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def eventually(probe, timeout_s=30.0, every_s=0.05):
    deadline_s = time.monotonic() + timeout_s
    while not (result := probe()):
        assert time.monotonic() < deadline_s, "it didn't happen in time"
        time.sleep(every_s)
    return result


class Server:
    def __init__(self, process, log, token):
        self.process, self.log = process, log
        line = next(
            (x for x in process.stdout if "polaract is at" in x), ""
        )  # Ray may print first.
        assert line, log.read_text()
        self.port, secure = int(line.rpartition(":")[2]), "https:" in line
        self.url = f"http{'s' * secure}://127.0.0.1:{self.port}"
        self.headers = (
            {"Authorization": f"Bearer {token}".encode().decode("latin-1")} if token else {}
        )
        self.http = httpx.Client(
            base_url=self.url,
            headers=httpx.Headers(self.headers, "latin-1"),
            timeout=60,
            verify=False,
        )

    def camera(self, id):
        return self.http.get(f"/v1/cameras/{id}").json()

    def reaches(self, id, state, timeout_s=30.0):
        return eventually(lambda: (c := self.camera(id))["state"] == state and c, timeout_s)

    def stream(self, query="", **options):
        options.setdefault("additional_headers", self.headers)
        return connect(f"ws://127.0.0.1:{self.port}/v1/stream{query}", **options)

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        living = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
        return [child for child in living if "spawn_main" in " ".join(child.cmdline())]


def messages(stream, type):
    deadline_s = time.monotonic() + 60
    while True:
        message = json.loads(stream.recv(timeout=deadline_s - time.monotonic()))
        if message["type"] == type:
            yield message
            deadline_s = time.monotonic() + 60


def write_config(folder, config):
    text = yaml.safe_dump(json.loads(json.dumps(config, default=str)), sort_keys=False)
    (folder / "polaract.yaml").write_text(text)


@contextmanager
def serving(folder, config, *arguments, token=None, prefix=(), port=0):
    """`config` is a dictionary, or None for none. Temporary files go to `folder`/tmp."""
    if config is not None:
        write_config(folder, config)
        arguments = ("--config", folder / "polaract.yaml", *arguments)
    (folder / "tmp").mkdir(exist_ok=True)
    environment = os.environ | {"TMPDIR": str(folder / "tmp"), "POLARACT_TOKEN": token or ""}
    command = [*prefix, BIN / "polaract", "serve", "--port", str(port), *arguments]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            cwd=folder,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        try:
            server = Server(process, folder / "log", token)
            with server.http:
                server.http.get("/health/live")
                yield server
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()
    text = (folder / "log").read_text()
    assert "Traceback" not in text, text


def replayed(path, model="blobs", **source):
    return {"source": {"type": "file", "path": path, "fps": 20, **source}, "model": model}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
