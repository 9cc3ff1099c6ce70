"""Everything that runs: the models, the cameras, the events, and those who listen to them."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any

from polaract.config import CameraConfig, Config, Source, ZoneConfig
from polaract.delivery.receivers import Delivery, receivers_of
from polaract.errors import BusyError, ConflictError, SettingError, StorageError, in_words
from polaract.files import make_room
from polaract.heap import give_back_freed_memory
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import Layout
from polaract.procedure import Procedure
from polaract.runtime.camera import Camera, Shared
from polaract.runtime.load_shedder import LoadShedder
from polaract.runtime.plans import CameraPlan, plan_camera
from polaract.runtime.procedures import ProcedureStore
from polaract.runtime.registry import ModelRegistry
from polaract.runtime.stations import Stations
from polaract.runtime.validation import (
    check_procedures,
    check_reloadable,
    check_settings,
    check_sources,
)
from polaract.schemas import EventMessage, Message, StationReport
from polaract.sources.source import url_parts
from polaract.storage.cycles import CycleStore
from polaract.storage.data_folder import DataFolder
from polaract.storage.database import Database
from polaract.storage.deliveries import DeliveryStore
from polaract.storage.event_writer import EventWriter
from polaract.storage.events import EventStore
from polaract.storage.overrides import Overrides, forget_others
from polaract.storage.recordings import RecordingStore
from polaract.storage.review import ReviewStore
from polaract.storage.sessions import SignedOut

log = logging.getLogger(__name__)

HOUSEKEEPING_EVERY_S = 1.0
_TIDY_EVERY = 10
_ROOM_FOR_EVENTS_BYTES = 1_000_000


class Service:
    """Listeners are called from the cameras' threads, and must not wait.

    `read_config` reads the configuration again, for `reload`.
    """

    def __init__(self, config: Config, read_config: Callable[[], Config] | None = None) -> None:
        self.config, self._read_config = config, read_config
        check_settings(config)
        self.registry = ModelRegistry(config)
        check_procedures(config, self.registry)
        self.data = DataFolder(config.data)
        self.recordings = RecordingStore(self.data)
        self._database = Database(self.data.database)
        self.events, self.cycles = EventStore(self._database), CycleStore(self._database)
        self.signed_out, self.review = SignedOut(self._database), ReviewStore(self.data)
        self.changes = 0  # By which a page knows that what it shows may be stale.
        self._procedure_store = ProcedureStore(self._database)
        self.procedures = self._procedure_store.read(config.procedures)
        self.delivery = Delivery(self.events, DeliveryStore(self._database))
        self._receivers = receivers_of(config.events, self.delivery.store.service_id)
        self.delivery.store.set_receivers([receiver.key for receiver in self._receivers])
        self._wanted = self._with_overrides(config)
        self._switched_off: dict[str, str] = {}  # By camera, the model that a restart brings back.
        self.writer = EventWriter(self.events, self.cycles, self._publish)
        self._stations = Stations(self.cycles, self.writer.add)
        self.listeners: list[Callable[[Message], None]] = [
            self._stations.notice,
            self.delivery.notice,
        ]
        self.cameras: dict[str, Camera] = {}  # Replaced whole, so that any thread may read it.
        self.reload_error: str | None = None
        self._shared = Shared(
            LoadShedder(),
            self.data,
            self.writer,
            self._stations,
            self.review,
            self._publish,
            self._on_label,
        )
        self._changing, self._stopping = threading.RLock(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            for part in (self.data, self._database, self.delivery, self.writer):
                stack.enter_context(closing(part))
            stack.callback(self.stop_cameras)
            self.delivery.use(self._receivers)
            for change in self.events.ends_of_open_events("the service was restarted"):
                self.writer.add(change)
            self._apply_config()
            threading.Thread(target=self._housekeeping, name="housekeeping", daemon=True).start()
            yield

    def stop_cameras(self) -> None:
        """Ends recordings and events, each as well as it can. It is the first step of stopping."""
        self._stopping.set()
        with self._changing:
            _stop(list(self.cameras.values()), "the service was stopped")
            self._stations.give_up({})

    def stations(self) -> list[StationReport]:
        return [station for camera in self.cameras.values() for station in camera.stations()]

    def switch_model(self, id: str, model: str | None) -> None:
        """A switch to another model survives a restart. Switching off doesn't."""
        with self._changing:
            wanted, configured = self._checked(id, model=model), self.config.cameras[id]
            if model:
                self._overrides(id, configured).set("model", configured.model, model)
                self._switched_off.pop(id, None)
            elif before := self._wanted[id].model:
                self._switched_off[id] = before
            self._wanted[id] = wanted
            self._apply_config()

    def forget_model(self, id: str) -> None:
        """Goes back to the configuration's model for good, or to none."""
        with self._changing:
            configured = self.config.cameras[id]
            self._overrides(id, configured).set("model", configured.model, configured.model)
            self._switched_off.pop(id, None)
            self._wanted[id] = self._wanted[id].model_copy(update={"model": configured.model})
            self._apply_config()

    def set_zones(self, id: str, zones: Mapping[str, ZoneConfig], revision: str | None) -> str:
        """They outlast a restart. It takes the revision that was read, and returns the new one."""
        with self._changing:
            if revision not in (None, zones_revision(self._wanted[id])):
                raise ConflictError("the zones have been changed elsewhere since they were read")
            wanted, configured = self._checked(id, zones=dict(zones)), self.config.cameras[id]
            self._overrides(id, configured).set("zones", _zones(configured), _zones(wanted))
            self._wanted[id] = wanted
            self._apply_config()
            return zones_revision(wanted)

    def set_masks(self, id: str, masks: list[Box], revision: str | None) -> None:
        """They outlast a restart, and unlike zones also a change of the camera's source."""
        with self._changing:
            if revision not in (None, masks_revision(self._wanted[id])):
                raise ConflictError("the masks have been changed elsewhere since they were read")
            wanted = self._checked(id, masks=masks)
            self._masks(id).set("masks", _masks(self.config.cameras[id]), _masks(wanted))
            self._wanted[id] = wanted
            self._apply_config()

    def erase_event(self, event: EventMessage) -> None:
        """With its clip, wherever that lies now."""
        self.recordings.erase_event_clip(event.key)
        self.review.erase_clips_of(event)
        self.events.erase([event.id])
        self._database.empty_log()

    def switch_procedure(self, id: str, name: str | None) -> None:
        """It outlasts a restart. A zone's own procedure comes first."""
        with self._changing:
            wanted, configured = self._checked(id, procedure=name), self.config.cameras[id]
            self._overrides(id, configured).set("procedure", configured.procedure, name)
            self._wanted[id] = wanted
            self._apply_config()

    def set_procedure(self, name: str, procedure: Procedure | None, revision: str | None) -> None:
        """Saves or deletes it, unless a station could then no longer be checked."""
        with self._changing:
            if revision not in (None, procedure_revision(self.procedures.get(name))):
                raise ConflictError(f"{name} has been changed elsewhere since it was read")
            for id, camera in self.cameras.items():
                for zone in camera.plan.zones if camera.plan else []:
                    if zone.procedure_name == name and not procedure:
                        raise ConflictError(f"{id} has that procedure; give it another, or none")
                    if zone.procedure_name == name and zone.model and procedure:
                        procedure.slots(zone.model.card.labels)
            self._procedure_store.save(name, procedure, self.config.procedures.get(name))
            self.procedures = self._procedure_store.read(self.config.procedures)
            self._apply_config()

    def reload(self) -> None:
        """Applies the configuration file as it is now. A bad one changes nothing, and raises."""
        with self._changing:
            try:
                self._reload()
            except Exception as error:
                self.reload_error = in_words(error)
                log.error("The configuration is not reloaded: %s", self.reload_error)
                raise SettingError(f"nothing was changed: {self.reload_error}") from error
            self.reload_error = None
            log.info("The configuration is reloaded")

    def _reload(self) -> None:
        if self._read_config is None:
            raise SettingError("this service was started without a configuration file")
        old, new = self.config, self._read_config()
        check_reloadable(old, new)
        check_settings(new)
        self.registry.check(new)
        check_procedures(new, self.registry)
        unchanged = {id for id, camera in new.cameras.items() if camera == old.cameras.get(id)}
        check_sources(new, self.registry, new.cameras.keys() - unchanged)
        receivers = receivers_of(new.events, self.delivery.store.service_id)
        wanted = self._with_overrides(new)
        off = {id: name for id, name in self._switched_off.items() if id in wanted}
        off = {id: name for id, name in off.items() if wanted[id].model == name}
        wanted |= {id: wanted[id].model_copy(update={"model": None}) for id in off}
        self.delivery.use(receivers)
        self.procedures = self._procedure_store.read(new.procedures)
        self.config, self._wanted, self._switched_off = new, wanted, off
        self._apply_config()

    def _with_overrides(self, config: Config) -> dict[str, CameraConfig]:
        if self._read_config:  # Without a file, a camera that isn't named has not been removed.
            forget_others(self._database, config.cameras)
        wanted = {}
        for id, camera in config.cameras.items():
            overrides = self._overrides(id, camera)
            model = overrides.get("model", camera.model) or camera.model
            stored = overrides.get("zones", _zones(camera))
            zones = {name: ZoneConfig.model_validate(zone) for name, zone in stored.items()}
            procedure = overrides.get("procedure", camera.procedure)
            changes = {"model": model, "zones": zones, "procedure": procedure}
            changes["masks"] = list(map(Box.of, self._masks(id).get("masks", _masks(camera))))
            wanted[id] = camera.model_copy(update=changes)
            if wanted[id] != camera:
                log.info("%s keeps what it was given through the API", id)
        return wanted

    def _overrides(self, id: str, camera: CameraConfig) -> Overrides:
        return Overrides(self._database, id, _identity(camera.source))

    def _masks(self, id: str) -> Overrides:
        return Overrides(self._database, id, source="any")

    def _checked(self, id: str, **changes: Any) -> CameraConfig:
        """Returns the camera's settings with the changes, if it can run them."""
        wanted, camera = self._wanted[id].model_copy(update=changes), self.cameras[id]
        self.registry.for_camera(changes.get("model"))
        for zone in changes.get("zones", {}).values():
            self.registry.for_camera(zone.model)
        plan = self._plan(wanted)
        # Another model may always be tried. The camera then says that its procedure is unchecked.
        already = self._plan(self._wanted[id]).unchecked
        if "model" not in changes and plan.unchecked not in (None, already):
            raise SettingError(plan.unchecked)
        polarized = plan.settings.polarized
        layout_not_set = getattr(wanted.source, "layout", "") is None
        if polarized and layout_not_set and camera.health.report.layout is Layout.INTENSITY:
            raise SettingError(f"that model reads polarization; set the layout of {id}'s source")
        if self._stopping.is_set():
            raise BusyError("the service is stopping")
        return wanted

    def _plan(self, camera: CameraConfig) -> CameraPlan:
        return plan_camera(camera, self.config.events, self.registry, self.procedures)

    def _apply_config(self) -> None:
        """Brings the cameras in line with what is wanted, and with the models that are loaded."""
        if self._stopping.is_set():
            return
        old, wanted = self.cameras, self._wanted
        same = {
            id for id in old.keys() & wanted.keys() if old[id].config.source == wanted[id].source
        }
        _stop([old[id] for id in old.keys() - same], "the camera was changed or removed")
        for id in old.keys() - wanted.keys():
            with old[id].changing() as health:
                health.disconnected("it was taken out of the configuration")
        self.cameras = {
            id: old[id] if id in same else Camera(id, config, self._shared)
            for id, config in wanted.items()
        }
        for id, camera in self.cameras.items():
            plan = self._plan(wanted[id])
            if name := self._switched_off.get(id):
                note = f"its model {name} is switched off through the API, until a restart"
                plan = replace(plan, note=note)
            camera.apply_plan(plan)

    def _housekeeping(self) -> None:
        """Follows the models folder, and deletes what has expired."""
        trouble = None
        for turn in count():
            if self._stopping.wait(HOUSEKEEPING_EVERY_S):
                return
            try:
                if turn % _TIDY_EVERY == 0:  # So each has its turns, even while the other fails.
                    self._tidy()
                else:
                    self._follow_models(again=bool(trouble))
                    trouble = None
            except Exception as error:  # Such as a disk that is away for a moment.
                if trouble != (trouble := in_words(error)):
                    log.warning("Looking after the models and clips failed: %s", trouble)

    def _follow_models(self, again: bool) -> None:
        with self._changing:
            loaded = self.registry.models, self.registry.problems
            self.registry.refresh()
            if again or loaded != (self.registry.models, self.registry.problems):
                self._apply_config()
                self.changes += 1
            plans = ((id, camera.plan) for id, camera in self.cameras.items())
            zones = ((id, zone) for id, plan in plans if plan for zone in plan.running)
            self._stations.give_up(
                {(id, z.name): z.procedure.timeout_s for id, z in zones if z.procedure}
            )
        self._on_label()

    def _tidy(self) -> None:
        self.data.expire_event_clips(self.config.events.clips)
        with self.data.changing:
            self.data.trash.expire()
            if self.writer.trouble:  # Events come before the trash and the cache.
                with suppress(StorageError):
                    make_room(self.data.path, _ROOM_FOR_EVENTS_BYTES, self.data.expendable())
        self.registry.tidy()
        self.review.expire(self.config.events)
        self.events.forget_old_updates()
        if days := self.config.events.max_days:
            self._erase_before(time.time() - 86400 * days)
        give_back_freed_memory()

    def _erase_before(self, unix_s: float) -> None:
        """A clip that has become an example to teach from stays."""
        old = self.events.ended_before(unix_s)
        for key in old.values():
            self.data.event_clip(key).unlink(missing_ok=True)
        self.events.erase(old)
        self._stations.forget_before(unix_s)
        if self.cycles.erase_before(unix_s) or old:
            self._database.empty_log()
            self.changes += 1

    def _publish(self, message: Message) -> None:
        for listener in self.listeners:
            listener(message)
        if message.type == "cycle":
            self._on_label()

    def _on_label(self) -> None:
        if self.config.events.mqtt:
            self.delivery.show_labels(self._labels)

    def _labels(self) -> dict[str, str]:
        """By the end of each one's MQTT topic."""
        shown = [
            ("label", id, zone, label)
            for id, camera in self.cameras.items()
            for zone, label in camera.labels().items()
        ]
        for each in self.stations():
            shown.append(("result", each.camera, each.zone, each.result))
            shown.append(("next", each.camera, each.zone, ", ".join(each.next) * each.seeing))
        return {"/".join(filter(None, parts)): text or "" for *parts, text in shown}


def _stop(cameras: list[Camera], reason: str) -> None:
    for camera in cameras:
        camera.stop()
    for camera in cameras:
        camera.join(reason)


def _zones(camera: CameraConfig) -> dict[str, Any]:
    return {name: z.model_dump(mode="json", exclude_unset=True) for name, z in camera.zones.items()}


def _masks(camera: CameraConfig) -> list[list[float]]:
    return [list(map(float, box)) for box in camera.masks]


def masks_revision(camera: CameraConfig) -> str:
    return _digest(_masks(camera))


def zones_revision(camera: CameraConfig) -> str:
    return _digest(_zones(camera))


def procedure_revision(procedure: Procedure | None) -> str:
    return _digest(procedure.written()) if procedure else ""


def _identity(source: Source) -> str:
    """Which camera a source is, whatever its password and settings."""
    which: object = None
    if source.type == "genicam":
        which = source.serial
    elif source.type == "file":
        which = source.path.name
    elif source.type == "stream":
        parts = url_parts(source.url)
        which = parts.group("host", "rest") if parts else source.url
    return _digest((source.type, which))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
