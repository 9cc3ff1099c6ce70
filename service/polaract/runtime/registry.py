"""The models folder, followed while the service runs."""

import logging
from pathlib import Path
from weakref import WeakKeyDictionary

from polaract import SHIPPED_MODELS
from polaract.config import Config
from polaract.errors import DeviceError, SettingError
from polaract.recognizers.bundle import DEMO, Stamp, find_bundles, misplaced_bundles, stamp
from polaract.recognizers.bundle_writing import remove_abandoned_drafts
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Recognizer

log = logging.getLogger(__name__)


class ModelRegistry:
    """`models` and `problems` are replaced whole, so that any thread may read them."""

    def __init__(self, config: Config) -> None:
        if "models" in config.model_fields_set and not config.models.is_dir():
            raise SettingError(f"models: there is no folder {config.models}")
        self._config = config
        self.models: dict[str, Recognizer] = {}
        self.problems: dict[str, str] = {}
        self._refused: dict[str, str] = {}  # The problems of the bundles that were tried.
        self._remote = WeakKeyDictionary[Recognizer, Recognizer]()
        self._tried: dict[str, Stamp] = {}
        self._offers_demo, self._starting = False, True
        if config.cluster:
            from polaract.cluster.joining import join

            join(config.cluster.address)
        self.check(config)
        self._starting = False

    def check(self, config: Config) -> None:
        """Loads what is there now, and raises if a model that the cameras name isn't among it."""
        named = config.named_models()
        self._offers_demo |= DEMO in named.values()
        self._seen = self._stamps()
        self.refresh()
        for key, name in named.items():
            try:
                self.for_camera(name)
            except SettingError as error:
                raise SettingError(f"{key}: {error}") from error
        known = {label.lower() for model in self.models.values() for label in model.card.labels}
        for label in sorted(config.labels_with_rules() - known):
            log.warning("events.labels.%s: no model has such a label", label)

    def for_camera(self, name: str | None) -> Recognizer | None:
        """Returns the model as cameras run it, which with a cluster is on its nodes."""
        if name is None:
            return None
        if (model := self.models.get(name)) is None:
            known = ", ".join(self.models) or "none"
            absent = f"{self._config.models} has no bundle named {name}; it has {known}"
            raise SettingError(self.problems.get(name, absent))
        if model.card.mask == "supplied":
            raise SettingError(f"{name} needs masks, which a camera doesn't give")
        return self._remote.get(model, model)

    def live_models(self) -> dict[str, Recognizer]:
        return {name: self._remote.get(model, model) for name, model in self.models.items()}

    def refresh(self) -> None:
        """Acts on what has looked the same twice, so that a copy in progress is left alone."""
        earlier, self._seen = self._seen, self._stamps()
        models, problems = dict(self.models), dict(self._refused)
        for name in sorted({*self._seen, *self._tried}):
            now = self._seen.get(name)
            if now != earlier.get(name) or now == self._tried.get(name):
                continue
            problems.pop(name, None)
            if now is None:
                del self._tried[name]
                models.pop(name, None)
                log.info("Model %s is gone", name)
                continue
            self._tried[name] = now
            try:
                models[name] = model = self._load(self.place_of(name))
                about = name, model.device, model.precision, model.card.description
                log.info("Model %s runs on the %s, in %s. %s", *about)
            except Exception as error:  # Whatever is wrong with one, the others are served.
                if isinstance(error, DeviceError) and self._starting:
                    raise
                problems[name] = str(error) if name in str(error) else f"{name}: {error}"
                log.warning("Model %s is not loaded: %s", name, error)
        misplaced = misplaced_bundles(self._config.models)
        for name in misplaced.keys() - self.problems.keys():
            log.warning("A bundle is not loaded: %s", misplaced[name])
        self.models, self.problems, self._refused = models, misplaced | problems, problems

    def tidy(self) -> None:
        remove_abandoned_drafts(self._config.models)

    def _load(self, bundle: Path) -> Recognizer:
        """With a cluster, cameras run there, and posted clips here."""
        config = self._config
        streams = 1 + sum(len(camera.zones) or 1 for camera in config.cameras.values())
        model = load(bundle, config.device, streams, config.precision)
        if config.cluster:
            from polaract.cluster.streams import RemoteRecognizer

            self._remote[model] = RemoteRecognizer(model, bundle, config.cluster, config)
        return model

    def _stamps(self) -> dict[str, Stamp]:
        """A loaded bundle isn't gone while its folder is there, even without a model.json."""
        names = {*find_bundles(self._config.models), *[DEMO] * self._offers_demo}
        names |= {name for name in self.models if self.place_of(name).is_dir()}
        return {name: stamp(self.place_of(name)) for name in names}

    def place_of(self, name: str) -> Path:
        """`demo` is the shipped one, unless the folder has its own."""
        own = self._config.models / name
        return SHIPPED_MODELS / name if name == DEMO and not own.exists() else own
