"""The models folder, followed while the service runs."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias
from weakref import WeakKeyDictionary

from polaract import SHIPPED_MODELS
from polaract.config import Config
from polaract.errors import DeviceError, PolaractError, SettingError
from polaract.recognizers.bundle import find_bundles
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Recognizer

log = logging.getLogger(__name__)

Stamp: TypeAlias = frozenset[tuple[str, int, int, int]]


class Catalog:
    """`models` and `problems` are replaced whole, so that any thread may read them."""

    def __init__(self, config: Config) -> None:
        if "models" in config.model_fields_set and not config.models.is_dir():
            raise SettingError(f"models: there is no folder {config.models}")
        self._config = config
        self.models: dict[str, Recognizer] = {}
        self.problems: dict[str, str] = {}
        self._remote = WeakKeyDictionary[Recognizer, Recognizer]()
        if config.cluster:
            from polaract.cluster.joining import join

            join(config.cluster.address)
        self._tried: dict[str, Stamp] = {}
        self._seen = self._stamps()
        self.refresh()
        for id, camera in config.cameras.items():
            try:
                self.for_camera(camera.model)
            except PolaractError as error:
                raise SettingError(f"cameras.{id}.model: {error}") from error
        known = {label.lower() for model in self.models.values() for label in model.card.labels}
        for label in sorted(config.events.labels.keys() - known):
            log.warning("events.labels.%s: no model has such a label", label)

    def for_camera(self, name: str | None) -> Recognizer | None:
        if name is None:
            return None
        if (model := self.models.get(name)) is None:
            known = ", ".join(self.models) or "none"
            absent = f"{self._config.models} has no bundle named {name}; it has {known}"
            raise SettingError(self.problems.get(name, absent))
        if model.card.mask == "supplied":
            raise SettingError(f"{name} needs masks, which a camera doesn't give")
        return self._remote.get(model, model)

    def refresh(self) -> None:
        """It acts on what has looked the same twice, so that a copy in progress is left alone."""
        earlier, self._seen = self._seen, self._stamps()
        models, problems = dict(self.models), dict(self.problems)
        for name in sorted({*self._seen, *self._tried}):
            stamp = self._seen.get(name)
            if stamp != earlier.get(name) or stamp == self._tried.get(name):
                continue
            problems.pop(name, None)
            if stamp is None:
                del self._tried[name]
                models.pop(name, None)
                log.info("Model %s is gone", name)
                continue
            self._tried[name] = stamp
            try:
                models[name] = model = self._load(self._place(name))
                about = name, model.device, model.precision, model.card.description
                log.info("Model %s runs on the %s, in %s. %s", *about)
            except Exception as error:  # Whatever is wrong with one, the others are served.
                if isinstance(error, DeviceError) and not self.models:
                    raise
                problems[name] = str(error) if name in str(error) else f"{name}: {error}"
                log.warning("Model %s is not loaded: %s", name, error)
        self.models, self.problems = models, problems

    def _load(self, bundle: Path) -> Recognizer:
        """With a cluster, cameras run there, and posted clips here."""
        model = load(bundle, self._config.device, len(self._config.cameras) + 1)
        if self._config.cluster:
            from polaract.cluster.streams import RemoteRecognizer

            self._remote[model] = RemoteRecognizer(model, bundle, self._config.cluster)
        return model

    def _stamps(self) -> dict[str, Stamp]:
        """A loaded bundle isn't gone while its folder is there, even without a model.json."""
        names = {*find_bundles(self._config.models)}
        names |= {"demo"} & {camera.model for camera in self._config.cameras.values()}
        names |= {name for name in self.models if self._place(name).is_dir()}
        return {name: _stamp(self._place(name)) for name in names}

    def _place(self, name: str) -> Path:
        """`demo` is the shipped one, unless the folder has its own."""
        own = self._config.models / name
        return SHIPPED_MODELS / name if name == "demo" and not own.exists() else own


def _stamp(bundle: Path) -> Stamp:
    with suppress(OSError):
        files = {p.name: p.stat() for p in bundle.iterdir() if p.suffix in (".json", ".onnx")}
        return frozenset((name, f.st_ino, f.st_size, f.st_mtime_ns) for name, f in files.items())
    return frozenset()
