"""What a camera should run, worked out from the configuration and the models that are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from polaract.clips.coding import MaxSizes, clip_sizes
from polaract.config import CameraConfig, EventsConfig
from polaract.errors import SettingError, not_among
from polaract.event_rules import Rule
from polaract.pipeline.pipeline import rules_for
from polaract.polarization.boxes import Box
from polaract.polarization.layouts import SONY_CELL
from polaract.procedure import Procedure
from polaract.recognizers.recognizer import Recognizer
from polaract.runtime.registry import ModelRegistry
from polaract.sources.source import CaptureSettings

NO_MODEL_FPS = 10.0


@dataclass(frozen=True)
class ZonePlan:
    """A camera without zones has one, with no name and no box."""

    name: str | None
    box: Box | None
    model_name: str | None
    model: Recognizer | None
    rules: dict[str, Rule]  # For each of the model's actions.
    clip_sizes: MaxSizes | None
    clip_before_s: float
    procedure_name: str | None = None
    masks: tuple[Box, ...] = ()  # Other masks begin a new run, and so leave no old picture held.
    procedure: Procedure | None = None


@dataclass(frozen=True)
class CameraPlan:
    config: CameraConfig
    zones: list[ZonePlan]
    missing_model: str | None  # Why a zone can't have the model that it should.
    unchecked: str | None = None  # Why a zone's procedure can't be checked.
    note: str | None = None

    @property
    def running(self) -> list[ZonePlan]:
        return [zone for zone in self.zones if zone.model]

    @property
    def model_name(self) -> str | None:
        """The camera's own model, if it is loaded."""
        absent = any(z.model_name == self.config.model and not z.model for z in self.zones)
        return None if absent else self.config.model

    @property
    def settings(self) -> CaptureSettings:
        cards = [zone.model.card for zone in self.zones if zone.model]
        return CaptureSettings(
            fps=max((card.fps for card in cards), default=NO_MODEL_FPS),
            polarized=any(card.polarized for card in cards),
            cell=next((card.cell for card in cards if card.cell != SONY_CELL), SONY_CELL),
            least_fps=self.config.recording.fps or 0,
        )


def plan_camera(
    config: CameraConfig,
    events: EventsConfig,
    registry: ModelRegistry,
    procedures: Mapping[str, Procedure],
) -> CameraPlan:
    whole = ZonePlan(
        None,
        None,
        config.model,
        None,
        {},
        clip_sizes(config.recording.size, events.clips.full_size) if events.clips.keep else None,
        events.clips.before_s,
        config.procedure,
        tuple(config.masks),
    )
    zones = [
        replace(
            whole,
            name=name,
            box=zone.box,
            model_name=zone.model or config.model,
            procedure_name=zone.procedure or config.procedure,
        )
        for name, zone in config.zones.items()
    ] or [whole]
    missing = None
    for place, zone in enumerate(zones):
        try:
            if model := registry.for_camera(zone.model_name):
                own = [config.zones[zone.name].events] if zone.name else []
                rules = rules_for(model.card, events, config.events, *own)
                zones[place] = replace(zone, model=model, rules=rules)
        except SettingError as error:
            missing = missing or str(error)
    unchecked = None
    for place, zone in enumerate(zones):
        try:
            zones[place] = replace(zone, procedure=_procedure_of(zone, procedures))
        except SettingError as error:
            unchecked = (
                unchecked or f"the procedure {zone.procedure_name} can't be checked: {error}"
            )
    return CameraPlan(config, zones, missing, unchecked)


def _procedure_of(zone: ZonePlan, procedures: Mapping[str, Procedure]) -> Procedure | None:
    if (name := zone.procedure_name) is None:
        return None
    if name not in procedures:
        raise SettingError(not_among(procedures, name, "procedure"))
    if zone.model:
        procedures[name].slots(zone.model.card.labels)
    return procedures[name]
