"""The service's configuration file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field, StringConstraints

from polaract import SHIPPED_MODELS
from polaract.clips.limits import Limits
from polaract.errors import SettingError
from polaract.polarization.layouts import Layout
from polaract.settings import CellOrder, Count, Location, Lowercase, Positive, Settings, read_yaml

TOKEN_VARIABLE = "POLARACT_TOKEN"

CameraId: TypeAlias = Annotated[str, StringConstraints(pattern=r"^\w[\w .-]{0,63}$")]


class GenicamSource(Settings):
    type: Literal["genicam"]
    producer: Location | None = None
    serial: str | None = None
    layout: Layout | None = None
    cell: CellOrder | None = None
    features: dict[str, str] = {}


class FileSource(Settings):
    type: Literal["file"]
    path: Location
    layout: Layout | None = None
    cell: CellOrder | None = None
    fps: Positive | None = None
    loop: bool = True


class SimulatedSource(Settings):
    type: Literal["simulated"]
    seed: Annotated[int, Field(ge=0)] = 0
    fps: Annotated[Positive, Field(le=100)] = 9


def _lowercase_type(source: Any) -> Any:
    if not isinstance(source, dict):
        return source
    pairs = source.items()
    return dict(("type", str(v).lower()) if str(k).lower() == "type" else (k, v) for k, v in pairs)


Source: TypeAlias = GenicamSource | FileSource | SimulatedSource


class CameraConfig(Settings):
    source: Annotated[Source, Field(discriminator="type"), BeforeValidator(_lowercase_type)]
    model: str | None = None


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


class Config(Settings):
    models: Location = Field(default=Path("models"), validate_default=True)
    data: Location = Field(default=Path("data"), validate_default=True)
    device: Annotated[Literal["auto", "cpu", "cuda"], Lowercase] = "auto"
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    token_file: Location | None = None
    allowed_hosts: list[Annotated[str, Lowercase]] = []
    allowed_origins: list[Annotated[str, Lowercase]] = []
    limits: LimitsConfig = LimitsConfig()
    cameras: dict[CameraId, CameraConfig] = {}

    def token(self) -> str | None:
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            return token
        if self.token_file is None:
            return None
        if token := self.token_file.read_text("utf-8-sig").strip():
            return token
        raise SettingError(f"token_file: {self.token_file} is empty")


def read_config(path: Path) -> Config:
    return Config.checked(read_yaml(path), path, folder=path.absolute().parent)


def demo_config() -> Config:
    camera = CameraConfig(source=SimulatedSource(type="simulated", seed=4), model="demo")
    return Config(models=SHIPPED_MODELS, cameras={"demo": camera})
