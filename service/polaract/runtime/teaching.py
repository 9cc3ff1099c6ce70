"""Teaching in the background, and putting the new model to work.

It runs in a process of its own, on one core and at low priority, so that cameras come first.
That process is this module: it reads its request as JSON, and writes its progress as lines of JSON.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from polaract.errors import BundleError, BusyError, LossError, PolaractError, SettingError, in_words
from polaract.files import files_in
from polaract.recognizers.bundle import CARD, read_card
from polaract.recognizers.bundle_writing import drafted

if TYPE_CHECKING:
    from polaract.runtime.service import Service

log = logging.getLogger(__name__)

_LOADING_S = 60
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

State: TypeAlias = Literal["running", "done", "failed", "cancelled"]


class Job(BaseModel):
    model: str
    state: State = "running"
    stage: str = "Starting"
    progress: float = Field(default=0, description="From 0 to 1")
    error: str | None = None
    needs: Literal["drop_labels", "start_over"] | None = Field(
        default=None, description="If it failed so as to lose nothing: the option that allows that"
    )
    switched: dict[str, str | None] = Field(
        default={}, description="The cameras that it gave the model, and what each had before"
    )


class Teacher:
    """One job at a time. `job` is the running one, or else the last."""

    def __init__(self, service: Service) -> None:
        self._service, self._lock = service, threading.Lock()
        self._work_folder = service.data.path / ".teaching"
        self._process: subprocess.Popen[str] | None = None
        self.job: Job | None = None
        shutil.rmtree(self._work_folder, ignore_errors=True)

    def start(
        self, name: str, options: dict[str, Any], cameras: list[str], network: Path | None = None
    ) -> Job:
        """`name` must be a plain file name. The cameras get the model once it is loaded.

        `network` is the bundle on whose features to teach.
        """
        request = {"options": options, "network": network and str(network)}
        with self._lock:
            self._check_idle()
            self._check_replaceable(self._service.registry.place_of(name))
            cache = {"POLARACT_CACHE": str(self._service.data.cache)}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=cache | dict(os.environ) | _ONE_THREAD,
            )
            self.job, self._cancelled = Job(model=name), False
            arguments = self.job, self._process, request, cameras
            self._thread = threading.Thread(target=self._run, args=arguments, name="teaching")
            self._thread.start()
            return self.job

    def cancel(self) -> None:
        """Does nothing once the model is made."""
        with self._lock:
            if not (self.job and self._process and self._process.poll() is None):
                return
            self._cancelled = True
            self._process.kill()
        self._thread.join()

    def restore(self, name: str, version: Path) -> None:
        """Makes a kept version the live one, and keeps the one that it replaces."""
        with self._lock:
            self._check_idle()
            self._install(name, version)
        self._wait_until_loaded(name)

    def _check_idle(self) -> None:
        if self.job and self._process:
            raise BusyError(f"{self.job.model} is being taught; wait for that, or cancel it")

    def _check_replaceable(self, bundle: Path) -> None:
        try:
            kind = read_card(bundle).kind
        except BundleError:
            kind = None
        if kind not in (None, "taught"):
            raise BusyError(f"{bundle.name} is a trained {kind} model; choose another name")
        if bundle.exists() and not (bundle / CARD).exists():
            raise BusyError(f"{bundle} exists and is no model; choose another name")
        bundle.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(bundle.parent, os.W_OK):
            raise SettingError(f"the models folder {bundle.parent} can't be written to")

    def _run(
        self, job: Job, process: subprocess.Popen[str], request: dict[str, Any], cameras: list[str]
    ) -> None:
        state: State = "failed"
        try:
            with process:
                self._follow(job, process, request)
            if not self._cancelled:
                job.stage = "Loading the model"
                self._install(job.model, self._work_folder / "new")
                state = "done"  # The bundle is replaced, whatever fails from here on.
                self._wait_until_loaded(job.model)
                self._switch(job, cameras)
        except Exception as error:
            if not self._cancelled:
                job.error = in_words(error).replace(f"{self._data().resolve()}/", "")
                log.warning("Teaching %s failed: %s", job.model, job.error)
        if state == "done":
            job.stage, job.progress = "Done", 1
        shutil.rmtree(self._work_folder, ignore_errors=True)
        with self._lock:
            self._process, job.state = None, "cancelled" if self._cancelled else state

    def _data(self) -> Path:
        return self._service.recordings.folder

    def _follow(self, job: Job, process: subprocess.Popen[str], request: dict[str, Any]) -> None:
        assert process.stdin and process.stdout
        places = {"data": str(self._data()), "out": str(self._work_folder / "new")}
        places["earlier"] = str(self._service.config.models / job.model)
        print(json.dumps(request | places), file=process.stdin, flush=True)
        for message in map(json.loads, process.stdout):
            if "error" in message:
                job.needs = message["needs"]
                raise SettingError(message["error"])
            job.stage, job.progress = message["stage"], round(0.97 * message["share"], 3)
        if process.wait():
            raise SettingError("teaching ended unexpectedly, perhaps for lack of memory")

    def _install(self, name: str, bundle: Path) -> None:
        with drafted(self._service.config.models / name) as draft:
            shutil.copytree(bundle, draft, dirs_exist_ok=True)

    def _switch(self, job: Job, cameras: list[str]) -> None:
        for id in cameras:
            camera = self._service.cameras.get(id)
            if camera and (before := camera.config.model) != job.model:
                try:
                    self._service.switch_model(id, job.model)
                    job.switched = job.switched | {id: before}
                except PolaractError as error:
                    job.error = f"{id} keeps its model: {error}"

    def _wait_until_loaded(self, name: str) -> None:
        registry, deadline_s = self._service.registry, time.monotonic() + _LOADING_S
        wanted, stale = read_card(self._service.config.models / name), registry.problems.get(name)
        while (model := registry.models.get(name)) is None or model.card != wanted:
            if registry.problems.get(name) not in (None, stale):
                raise BundleError(registry.problems[name])
            if time.monotonic() > deadline_s or not threading.main_thread().is_alive():
                raise BundleError(stale or f"{name} was written, but is not loaded yet")
            time.sleep(0.1)


def _teach_as_requested() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C and a hang-up are the service's.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.nice(10)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # Each pool then has one thread.
    request, channel = json.loads(sys.stdin.readline()), os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints goes to the log.

    def send(**message: object) -> None:
        os.write(channel, f"{json.dumps(message)}\n".encode())

    def end_with_the_service() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    def tell(stage: str, share: float) -> None:
        send(stage=stage, share=share)

    threading.Thread(target=end_with_the_service, daemon=True).start()
    tell("Reading the examples", 0)
    from polaract.learning.teaching import DataSet, TeachOptions, teach
    from polaract.progress import console

    console.quiet = True
    data, out, earlier = (Path(request[name]) for name in ("data", "out", "earlier"))
    network, options = request["network"] and Path(request["network"]), request["options"]
    while True:
        files = [file for file in files_in(data) if not file.name.startswith(".")]
        try:
            teach(DataSet(path=data), out, TeachOptions(**options), tell, network, earlier)
            return
        except (PolaractError, OSError) as error:
            # Starts again if a recording was deleted or relabelled meanwhile.
            if all(file.exists() for file in files):
                needs = error.option if isinstance(error, LossError) else None
                return send(error=in_words(error), needs=needs)


if __name__ == "__main__":
    _teach_as_requested()
