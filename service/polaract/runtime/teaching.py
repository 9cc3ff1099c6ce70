"""Teaching in the background, and putting the new model to work.

It has processes of its own, on half of the cores and at low priority, so that cameras come first.
"""

import logging
import os
import shutil
import threading
import time
from concurrent.futures import BrokenExecutor, Future, wait
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from polaract.answers import JobState, Suggestion, TeachingJob
from polaract.errors import BundleError, BusyError, PolaractError, SettingError, in_words
from polaract.files import files_in
from polaract.heap import keep_all_freed_memory
from polaract.parallel import processes, usable_cores
from polaract.progress import console
from polaract.recognizers import versions
from polaract.recognizers.bundle import CARD, read_card
from polaract.recognizers.bundle_writing import drafted
from polaract.recognizers.history import DataSet
from polaract.storage.recordings import StoredRecording

if TYPE_CHECKING:
    from polaract.runtime.service import Service

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOADING_S = 60


class Teacher:
    """One job at a time. `job` is the running one, or else the last."""

    def __init__(self, service: "Service") -> None:
        self._service, self._lock = service, threading.Lock()
        self._work_folder = service.data.path / ".teaching"
        self._thread, self._cancelled = threading.Thread(), threading.Event()
        self._suggesting = threading.Lock()
        self.job: TeachingJob | None = None
        shutil.rmtree(self._work_folder, ignore_errors=True)

    def start(
        self, name: str, options: dict[str, Any], cameras: list[str], network: Path | None = None
    ) -> TeachingJob:
        """`name` must be a plain file name. The cameras get the model once it is loaded.

        `network` is the bundle on whose features to teach.
        """
        with self._lock:
            self._check_idle()
            self._check_replaceable(self._service.registry.place_of(name))
            self.job, self._cancelled = TeachingJob(model=name), threading.Event()
            run = partial(self._run, self.job, options, network, cameras)
            self._thread = threading.Thread(target=run, name="teaching")
            self._thread.start()
            return self.job

    def cancel(self) -> None:
        """Does nothing once the model is made."""
        self._cancelled.set()
        if self._thread.is_alive():
            self._thread.join()

    def restore(self, name: str, version: Path) -> None:
        """Makes a kept version the live one, and keeps the one that it replaces."""
        with self._lock:
            self._check_idle()
            self._install(name, version)
            if (job := self.job) and (job.model, job.waiting) == (name, version.name):
                job.waiting = job.error = None
        self._wait_until_loaded(name)

    def suggest(
        self, recording: StoredRecording, bundle: Path | None, abandoned: threading.Event
    ) -> list[Suggestion]:
        if not self._suggesting.acquire(blocking=False):
            raise BusyError("marks are being suggested for another request; try again after that")
        try:
            with processes(1, _step_back, self._service.data.cache) as pool:
                work = pool.submit(_suggest, recording.clip, recording.notes, bundle)
                while not wait([work], 0.1).done:
                    if abandoned.is_set():
                        raise BusyError("the request was given up")
                return _result(work)
        finally:
            self._suggesting.release()

    def _check_idle(self) -> None:
        if self.job and self.job.state == "running":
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
        self, job: TeachingJob, options: dict[str, Any], network: Path | None, cameras: list[str]
    ) -> None:
        state: JobState = "cancelled"
        data, out = self._service.recordings.folder, self._work_folder / "new"
        live = self._service.config.models / job.model
        try:
            made = self._follow(job, data, out, options, network, live)
            if made and (found := read_card(out).results.comparison) and found.worse:
                job.waiting, state = versions.keep(out, beside=live), "done"
                job.error = (
                    f"it did worse, and so isn't live. {found.sentence('the live one', 'it')}"
                )
            elif made:
                job.stage = "Loading the model"
                self._install(job.model, out)
                state = "done"  # The bundle is replaced, whatever fails from here on.
                self._wait_until_loaded(job.model)
                self._switch(job, cameras)
        except Exception as error:
            state = "done" if state == "done" else "failed"
            job.error = in_words(error).replace(f"{data.resolve()}/", "")
            job.needs = next(iter(getattr(error, "needs", [])), None)
            log.warning("Teaching %s failed: %s", job.model, job.error)
        if state == "done":
            job.stage, job.progress = "Done", 1
        shutil.rmtree(self._work_folder, ignore_errors=True)
        job.state = state

    def _follow(self, job: TeachingJob, *request: Any) -> bool:
        """Returns False if it was cancelled."""
        news, sender = Pipe(duplex=False)
        with news, sender, processes(1, _step_back, self._service.data.cache) as pool:
            teaching = pool.submit(_teach, sender, *request)
            while not teaching.done():
                if self._cancelled.is_set():
                    return False
                if news.poll(0.05):
                    job.stage, share = news.recv()
                    job.progress = round(0.97 * share, 3)
        return _result(teaching)

    def _install(self, name: str, bundle: Path) -> None:
        with drafted(self._service.config.models / name) as draft:
            shutil.copytree(bundle, draft, dirs_exist_ok=True)

    def _switch(self, job: TeachingJob, cameras: list[str]) -> None:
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


def _result(work: Future[T]) -> T:
    if isinstance(work.exception(), BrokenExecutor):
        raise SettingError("teaching ended unexpectedly, perhaps for lack of memory")
    return work.result()


def _suggest(*request: Any) -> list[Suggestion]:
    from polaract.training.suggesting import suggest

    return suggest(*request)


def _step_back(cache: Path) -> None:
    os.nice(10)
    # A low priority alone would still let it spend a container's quota.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-max(usable_cores() // 2, 1) :])
    keep_all_freed_memory()
    os.environ.setdefault("POLARACT_CACHE", str(cache))
    console.quiet = True


def _teach(news: Connection, data: Path, out: Path, options: Any, *bundles: Path | None) -> bool:
    news.send(("Reading the examples", 0))
    from polaract.training.teaching.teacher import TeachOptions, teach

    while True:
        files = [file for file in files_in(data) if not file.name.startswith(".")]
        try:
            chosen = TeachOptions(**options)
            return bool(teach(DataSet(path=data), out, chosen, lambda *x: news.send(x), *bundles))
        except (PolaractError, OSError):
            # Starts again if a recording was deleted or relabelled meanwhile.
            if all(file.exists() for file in files):
                raise
