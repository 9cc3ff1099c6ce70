"""The service's configuration file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    Field,
    HttpUrl,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from polaract.clips.limits import Limits
from polaract.clips.options import ClipOptions, SensorOptions
from polaract.errors import SettingError
from polaract.event_rules import EventRules
from polaract.polarization.boxes import MAX_ZONES, Box
from polaract.polarization.layouts import Layout
from polaract.polarization.reduce import Size
from polaract.procedure import Procedure
from polaract.schemas import TOKEN_VARIABLE, WATCH_TOKEN_VARIABLE
from polaract.settings import (
    CellOrder,
    Count,
    Location,
    Lowercase,
    Positive,
    Settings,
    WxH,
    beside_file,
    may_hold_password,
    read_yaml,
)

Name: TypeAlias = Annotated[str, StringConstraints(pattern=r"^\w[\w .-]{0,63}$")]

DEMO_JOB = "place", "left_to_right", "up", "remove"

_ADDRESS = re.compile(r"://|^[^/]+:.*@")  # With a scheme, or as USER:PASSWORD@HOST.
_TAKE_ADDRESSES = ("url", "allowed_origins")


class GenicamSource(SensorOptions):
    type: Literal["genicam"]
    producer: Location | None = None
    serial: str | None = None
    layout: Layout | None = None
    cell: CellOrder | None = None
    features: dict[str, str] = {}


class StreamSource(SensorOptions):
    type: Literal["stream"]
    url: str = Field(min_length=1, repr=False)
    password_file: Location | None = None
    certificate_file: Location | None = None
    layout: Layout = Layout.INTENSITY
    cell: CellOrder | None = None
    pixel_format: Annotated[str, Lowercase] | None = None  # These three are for a V4L2 device.
    frame_size: WxH | None = None
    fps: Positive | None = None


class FileSource(ClipOptions):
    type: Literal["file"]
    path: Location
    loop: bool = True


class SimulatedSource(SensorOptions):
    type: Literal["simulated"]
    seed: Annotated[int, Field(ge=0)] = 0
    fps: Annotated[Positive, Field(le=100)] = 9
    actions: list[Annotated[str, Lowercase]] | None = Field(default=None, min_length=1)
    job: bool = False


def _lowercase_type(source: Any) -> Any:
    if not isinstance(source, dict):
        return source
    pairs = source.items()
    return dict(("type", str(v).lower()) if str(k).lower() == "type" else (k, v) for k, v in pairs)


Source: TypeAlias = GenicamSource | StreamSource | FileSource | SimulatedSource


class RecordingConfig(Settings):
    size: WxH = Size(612, 512)
    fps: Positive | None = None


def _box(value: Any) -> Any:
    try:
        return Box.parse(value if isinstance(value, str) else ",".join(map(str, value)))
    except (SettingError, TypeError) as error:
        raise ValueError(
            error if isinstance(error, SettingError) else "expected X, Y, W, H"
        ) from None


GivenBox: TypeAlias = Annotated[Box, BeforeValidator(_box)]
Masks: TypeAlias = Annotated[list[GivenBox], Field(max_length=MAX_ZONES)]


class ZoneConfig(Settings):
    box: GivenBox
    model: str | None = None
    procedure: str | None = None
    events: EventRules = EventRules()


Zones: TypeAlias = Annotated[dict[Name, ZoneConfig], Field(max_length=MAX_ZONES)]


class CameraConfig(Settings):
    source: Annotated[Source, Field(discriminator="type"), BeforeValidator(_lowercase_type)]
    model: str | None = None
    procedure: str | None = None
    zones: Zones = {}
    masks: Masks = []
    events: EventRules = EventRules()
    check_picture: bool = True
    recording: RecordingConfig = RecordingConfig()


class ClipsConfig(Settings):
    keep: bool = False
    full_size: bool = False
    before_s: Annotated[float, Field(ge=0, le=60)] = 2
    max_mb: Positive = 5000
    max_days: Positive = 14
    to_review: Annotated[int, Field(ge=0, le=2000)] = 200


Topic: TypeAlias = Annotated[str, StringConstraints(pattern=r"^[^#+]+$")]


class MqttConfig(Settings):
    host: Annotated[str, Field(min_length=1)]
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    topic: Topic = "polaract"
    client_id: Annotated[str, StringConstraints(pattern=r"^[^#+/]+$")] | None = None
    status_topic: Topic | None = None
    label_wills: bool = True
    tls: bool = False
    ca_file: Location | None = None
    cert_file: Location | None = None
    key_file: Location | None = None
    username: str | None = None
    password_file: Location | None = None

    @model_validator(mode="after")
    def _each_key_has_effect(self) -> Self:
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError(f"{'ca_file' if self.ca_file else 'cert_file'} needs tls: true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        return self


class WebhookConfig(Settings):
    url: HttpUrl
    token_file: Location | None = None

    @field_validator("url")
    @classmethod
    def _no_password(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("a user in the URL isn't sent; give token_file")
        return url


class EventsConfig(EventRules):
    max_days: Positive | None = None
    clips: ClipsConfig = ClipsConfig()
    mqtt: MqttConfig | None = None
    webhooks: list[WebhookConfig] = []

    @field_validator("webhooks")
    @classmethod
    def _each_once(cls, webhooks: list[WebhookConfig]) -> list[WebhookConfig]:
        if len({hook.url for hook in webhooks}) < len(webhooks):
            raise ValueError("a url is given twice")
        return webhooks


class LimitsConfig(Settings):
    upload_mb: Positive = 16_000
    pixels: Count = Limits.pixels
    frames: Count = 110_000
    duration_s: Positive = 3600
    uploads: Count = 4
    upload_idle_s: Positive = 30
    clients: Count = 64

    @property
    def upload_bytes(self) -> int:
        return int(self.upload_mb * 1e6)

    def for_clips(self) -> Limits:
        return Limits(self.pixels, self.frames, self.duration_s, self.upload_bytes)


class TlsConfig(Settings):
    cert_file: Location
    key_file: Location


class ClusterConfig(Settings):
    address: str
    cpus: Annotated[float, Field(ge=0.001, le=1)] = 0.1
    gpus: Annotated[float, Field(ge=0, le=1)] = 0


def _from_file(given: Any, info: ValidationInfo) -> Any:
    return Procedure.of(beside_file(Path(given), info)) if isinstance(given, str) else given


class Config(Settings):
    models: Location = Field(default=Path("models"), validate_default=True)
    data: Location = Field(default=Path("data"), validate_default=True)
    device: Annotated[Literal["auto", "cpu", "cuda"], Lowercase] = "auto"
    precision: Annotated[Literal["auto", "float32", "float16", "int8"], Lowercase] = "auto"
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    tls: TlsConfig | None = None
    token_file: Location | None = None
    watch_token_file: Location | None = None
    allowed_hosts: list[Annotated[str, Lowercase]] = []
    allowed_origins: list[Annotated[str, Lowercase]] = []
    limits: LimitsConfig = LimitsConfig()
    events: EventsConfig = EventsConfig()
    cluster: ClusterConfig | None = None
    procedures: dict[Name, Annotated[Procedure, BeforeValidator(_from_file)]] = {}
    cameras: dict[Name, CameraConfig] = {}

    def named_models(self) -> dict[str, str]:
        """Returns the models that cameras and zones name, by the key that names each."""
        names = {}
        for id, camera in self.cameras.items():
            names[f"cameras.{id}.model"] = camera.model
            names |= {f"cameras.{id}.zones.{n}.model": z.model for n, z in camera.zones.items()}
        return {key: name for key, name in names.items() if name}

    def labels_with_rules(self) -> set[str]:
        levels = [self.events, *(camera.events for camera in self.cameras.values())]
        levels += [z.events for camera in self.cameras.values() for z in camera.zones.values()]
        return {label for level in levels for label in level.labels}

    def token(self) -> str | None:
        return os.environ.get(TOKEN_VARIABLE, "").strip() or read_secret(self.token_file)

    def watch_token(self) -> str | None:
        given = os.environ.get(WATCH_TOKEN_VARIABLE, "").strip()
        return given or read_secret(self.watch_token_file)


def read_secret(path: Path | None) -> str | None:
    if path is None:
        return None
    secret = path.read_text("utf-8-sig", "replace").strip()
    if not secret or not secret.isprintable() or "\ufffd" in secret:
        raise SettingError(f"{path} must hold one line of UTF-8 text")
    return secret


def read_config(path: Path) -> Config:
    _refuse_stray_addresses(values := read_yaml(path), f"{path}: ")
    return Config.checked(values, path, folder=path.absolute().parent)


def _refuse_stray_addresses(value: Any, place: str, key: str = "") -> None:
    """A camera's address holds its password, and only what comes as `url` is kept out of sight.

    Anywhere else, some message would quote it.
    """
    stray = isinstance(value, str) and key not in _TAKE_ADDRESSES and bool(_ADDRESS.search(value))
    if isinstance(value, dict):
        stray = key != "labels" and any(map(may_hold_password, value))
    if stray:
        raise SettingError(
            f"{place.rstrip('.: ')}: it holds an address, which isn't shown here. A camera's goes "
            'in a source of type stream, as url: "ADDRESS", with a space after the colon'
        )
    for name, inner in value.items() if isinstance(value, dict) else ():
        _refuse_stray_addresses(inner, f"{place}{name}.", str(name).lower())
    for inner in value if isinstance(value, list) else ():
        _refuse_stray_addresses(inner, place, key)


def demo_config(port: int | None) -> Config:
    """A demo on another port has a data folder of its own, so that two can run at once."""
    data = Path("data", "demo" if port is None else f"demo-{port}")
    source = SimulatedSource(type="simulated", seed=4, job=True)
    camera = CameraConfig(source=source, model="demo", procedure="demo")
    events = EventsConfig(clips=ClipsConfig(keep=True))
    procedures = {"demo": Procedure.of({"steps": DEMO_JOB})}
    return Config(data=data, events=events, procedures=procedures, cameras={"demo": camera})
