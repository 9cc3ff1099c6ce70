"""One camera at work: its worker's frames go to its zones, and their results to the listeners."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from polaract.capture.protocol import Configure, FrameReport, Output, PickedFrame
from polaract.capture.supervisor import Supervisor
from polaract.capture.worker_client import WorkerClient
from polaract.clips.sampling import GAP_PERIODS
from polaract.config import CameraConfig
from polaract.pipeline.picture_check import Fault
from polaract.pipeline.pipeline import Result, ZonePipeline
from polaract.pipeline.zones import MISSING_FRAMES, Gap, Region
from polaract.polarization.layouts import Layout
from polaract.runtime.cycle_reporter import CycleReporter
from polaract.runtime.event_reporter import EventReporter
from polaract.runtime.health import Health, ZoneHealth
from polaract.runtime.load_shedder import LoadShedder
from polaract.runtime.plans import CameraPlan, ZonePlan
from polaract.runtime.review_reporter import ReviewReporter
from polaract.runtime.scheduler import Scheduler
from polaract.runtime.stations import Stations
from polaract.schemas import (
    NO_ACTION,
    CameraReport,
    Event,
    Message,
    Prediction,
    PredictionMessage,
    State,
    StationReport,
    StatusMessage,
    WindowSpan,
    ZoneReport,
)
from polaract.sources.source import Heartbeat
from polaract.storage.data_folder import DataFolder
from polaract.storage.event_writer import EventWriter
from polaract.storage.review import ReviewStore

log = logging.getLogger(__name__)

_FAULTS = {fault.value for fault in Fault}


@dataclass(frozen=True)
class Shared:
    """What all cameras of a service use together. Its callbacks must not wait."""

    shedder: LoadShedder
    data: DataFolder
    writer: EventWriter
    stations: Stations
    review: ReviewStore
    publish: Callable[[Message], None]
    on_label: Callable[[], None]


class Camera:
    """Its models, zones and rules can change while it captures. Its source can't."""

    def __init__(self, id: str, config: CameraConfig, shared: Shared) -> None:
        self.id, self.config, self.shared = id, config, shared
        self.health = Health(CameraReport(id=id, source=config.source.type))
        self.worker = WorkerClient()
        self.plan: CameraPlan | None = None
        self._zones: dict[str, LiveZone] = {}  # Replaced whole, so that any thread may read it.
        self._supervisor: Supervisor | None = None
        self._frame_s = 0.0
        self._lock = threading.RLock()

    def apply_plan(self, plan: CameraPlan) -> None:
        """Starts the camera, or changes it. A zone whose plan is the same isn't disturbed."""
        if plan == self.plan:
            return
        if self.plan and self._must_reopen(self.plan, plan):
            self.stop()
            self.join("the model was changed")
            with self.changing() as health:
                health.disconnected(None)
        old = self._zones
        zones = {key: zone for key, zone in old.items() if zone.plan in plan.running}
        kept = [zone.plan for zone in zones.values()]
        with ExitStack() as if_one_fails:
            for wanted in (each for each in plan.running if each not in kept):
                zones[uuid4().hex[:8]] = zone = LiveZone(self, wanted)
                if_one_fails.callback(zone.close, "another zone could not start")
            if_one_fails.pop_all()
        self.plan, self.config, self._zones = plan, plan.config, zones
        outputs = {key: zone.output for key, zone in zones.items()}
        rings = [zone.scheduler.ring for zone in zones.values()]
        self.worker.configure(
            Configure(plan.settings, outputs, plan.config.check_picture, plan.config.masks), rings
        )
        with self.changing() as health:
            healths = [zone.health for zone in zones.values()]
            health.assigned(
                healths, plan.missing_model, plan.note or plan.unchecked, time.monotonic()
            )
        for key in old.keys() - zones.keys():
            old[key].close("the model or the settings were changed")
        self.shared.on_label()
        if self._supervisor is None:
            self._supervisor = Supervisor(self.id, plan.config.source, self.worker, self)

    def stop(self) -> None:
        if self._supervisor:
            self._supervisor.stop()

    def join(self, reason: str) -> None:
        """Waits for the worker to end, and ends the open events."""
        if self._supervisor:
            self._supervisor.join()
        zones, self._zones, self._supervisor = self._zones, {}, None
        for zone in zones.values():
            zone.close(reason)

    def labels(self) -> dict[str | None, str | None]:
        """Returns each zone's running action, else `none`, and None while it can't tell."""
        seeing = self.health.report.state in (State.STREAMING, State.WARMING_UP, State.NO_MODEL)
        return {zone.plan.name: zone.label if seeing else None for zone in self._zones.values()}

    def stations(self) -> list[StationReport]:
        labels, report = self.labels(), self.shared.stations.report
        return [
            report(
                (self.id, plan.name),
                plan.procedure_name,
                zone.slots,
                bool(labels.get(plan.name)),
            )
            for zone in self._zones.values()
            if (plan := zone.plan).procedure and plan.procedure_name
        ]

    def report(self) -> CameraReport:
        plan, labels = self.plan, self.labels()
        if plan is None:
            return self.health.report
        zones = [
            ZoneReport(
                name=z.name,
                box=list(z.box),
                model=z.model_name,
                procedure=z.procedure_name,
                label=labels.get(z.name),
            )
            for z in plan.zones
            if z.name and z.box
        ]
        about = {
            "model": plan.model_name,
            "procedure": plan.config.procedure,
            "zones": zones,
            "label": labels.get(None),
        }
        return self.health.report.model_copy(update=about)

    def status(self) -> StatusMessage:
        report = self.health.report
        return StatusMessage(camera=self.id, state=report.state, cause=report.cause)

    def on_frame(self, frame: FrameReport) -> None:
        self._frame_s, zones = time.monotonic(), self._zones
        with self.changing() as health:
            health.on_frame(frame, self._frame_s)
        for key, item in frame.items:
            if key in zones:
                zones[key].scheduler.submit(item)

    def on_heartbeat(self, heartbeat: Heartbeat) -> None:
        now_s = time.monotonic()
        with self.changing() as health:
            health.on_heartbeat(heartbeat, now_s)
        for zone in self._zones.values():  # Open events shouldn't wait for the next frame to end.
            if zone.health.predicting and now_s - self._frame_s > GAP_PERIODS / zone.health.fps + 1:
                zone.scheduler.submit(Gap(MISSING_FRAMES))

    def on_lost(self, cause: str) -> None:
        with self.changing() as health:
            health.disconnected(cause)
        for zone in self._zones.values():
            zone.scheduler.submit(Gap(f"the camera was lost: {cause}"))

    def on_restart(self) -> None:
        self.health.report.restarts += 1

    @contextmanager
    def changing(self) -> Iterator[Health]:
        """Logs and publishes any change of state or cause that the block makes."""
        with self._lock:
            report = self.health.report
            before = report.state, report.cause
            yield self.health
            if (report.state, report.cause) != before:
                words = ": ".join(filter(None, [self.id, report.state, report.cause]))
                log.log(logging.WARNING if report.cause else logging.INFO, "%s", words)
                self.shared.publish(self.status())
                self.shared.on_label()

    def _must_reopen(self, old: CameraPlan, new: CameraPlan) -> bool:
        """A source settles how to read its pixels as it opens, by what its models need."""
        source = new.config.source
        layout_not_set = getattr(source, "layout", "") is None
        guessed_plain = layout_not_set and self.health.report.layout in (None, Layout.INTENSITY)
        now_polarized = new.settings.polarized and not old.settings.polarized
        takes_models_cell = getattr(source, "cell", "") is None
        other_cell = takes_models_cell and new.settings.cell != old.settings.cell
        return other_cell or (guessed_plain and now_polarized)


class LiveZone:
    """A zone with a model, or the whole picture. Its scheduler's thread calls its `on_` methods."""

    def __init__(self, camera: Camera, plan: ZonePlan) -> None:
        assert plan.model and plan.model_name
        self._camera, self._model_name, self.plan = camera, plan.model_name, plan
        card, shared = plan.model.card, camera.shared
        self._pipeline = pipeline = ZonePipeline(plan.model, plan.rules, plan.name, plan.procedure)
        self.slots = plan.procedure.slots(card.labels) if plan.procedure else []
        self.health = ZoneHealth(card.fps, plan.model.stride / card.fps)
        self.label: str | None = None
        self._events = EventReporter(
            camera.id, plan.model_name, pipeline, plan.clip_before_s, shared.data, shared.writer
        )
        self._cycles = CycleReporter(
            (camera.id, plan.name),
            plan.model_name,
            plan.procedure_name or "",
            pipeline,
            shared.stations,
            shared.writer,
        )
        self._review = ReviewReporter((camera.id, plan.name), plan.model_name, card, shared.review)
        self.scheduler = Scheduler(pipeline, shared.shedder, self)
        slots = self.scheduler.ring.slots
        self.output = Output(Region(plan.box, card.fps), card.reduction, slots, plan.clip_sizes)

    def close(self, reason: str) -> None:
        self.scheduler.close(reason)
        self._events.close()

    def on_start(self, pick: PickedFrame) -> None:
        self._cycles.on_start(pick)

    def on_results(self, results: list[Result], pick: PickedFrame, model_s: float) -> None:
        self._events.on_frame(pick)
        for result in results:
            if isinstance(result, Event):
                self._events.on_event(result, pick)
            elif isinstance(result, Prediction):
                self._publish(result, pick, model_s)
                self._review.on_prediction(result, self._events.pictures)
            else:
                self._cycles.on_result(result, pick)
        if results:
            self._show(self._pipeline.label or NO_ACTION)

    def on_gap(self, reason: str, is_trouble: bool) -> None:
        self._events.on_gap()
        self._review.on_gap()
        self._cycles.on_gap(reason)
        trouble = reason if is_trouble or reason in _FAULTS else None
        with self._camera.changing() as health:
            health.on_gap(self.health, trouble, time.monotonic())
        self._show(None)

    def on_shortfall(self, windows: int, frames: int) -> None:
        with self._camera.changing() as health:
            health.report.windows_skipped += windows
            health.report.frames_overrun += frames

    def _publish(self, prediction: Prediction, pick: PickedFrame, model_s: float) -> None:
        now_s = time.monotonic()
        latency_s, length_s = now_s - pick.received_s, prediction.end_s - prediction.start_s
        window = WindowSpan(
            start=datetime.fromtimestamp(pick.unix_s - length_s, UTC),
            end=datetime.fromtimestamp(pick.unix_s, UTC),
            first_frame=prediction.first_frame,
            last_frame=prediction.last_frame,
        )
        with self._camera.changing() as health:
            health.on_prediction(
                self.health, now_s, latency_s, model_s, self._pipeline.familiarity.lost
            )
        self._camera.shared.publish(
            PredictionMessage(
                **vars(prediction),
                camera=self._camera.id,
                model=self._model_name,
                latency_ms=round(1000 * latency_s, 2),
                window=window,
            )
        )

    def _show(self, label: str | None) -> None:
        if label != self.label:
            self.label = label
            self._camera.shared.on_label()
