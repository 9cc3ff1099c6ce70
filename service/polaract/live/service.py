"""Everything that runs: the models, the cameras, and those who listen to them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from polaract.config import Config
from polaract.errors import SettingError
from polaract.live.camera import Camera
from polaract.live.messages import Message
from polaract.recognizers.bundle import find_bundles
from polaract.recognizers.loading import load
from polaract.recognizers.recognizer import Recognizer


def load_models(config: Config) -> dict[str, Recognizer]:
    """All bundles, once it is certain that each camera's is among them and suits it."""
    if "models" in config.model_fields_set and not config.models.is_dir():
        raise SettingError(f"models: there is no folder {config.models}")
    models = {name: load(path, config.device) for name, path in find_bundles(config.models).items()}
    for id, camera in config.cameras.items():
        if camera.model is None:
            continue
        if camera.model not in models:
            raise SettingError(
                f"cameras.{id}.model: {config.models} has no bundle named {camera.model}; "
                f"it has {', '.join(models) or 'none'}"
            )
        if models[camera.model].card.mask == "supplied":
            raise SettingError(
                f"cameras.{id}.model: {camera.model} needs masks, which a camera doesn't give"
            )
    return models


class Service:
    """Listeners are called from the cameras' threads, and must not wait."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.models = load_models(config)
        self.listeners: list[Callable[[Message], None]] = []
        self.cameras = {
            id: Camera(id, camera, self.models.get(camera.model or ""), self._publish)
            for id, camera in config.cameras.items()
        }

    @contextmanager
    def running(self) -> Iterator[None]:
        for camera in self.cameras.values():
            camera.start()
        try:
            yield
        finally:
            for camera in self.cameras.values():
                camera.stop()
            for camera in self.cameras.values():
                camera.join()

    def _publish(self, message: Message) -> None:
        for listener in self.listeners:
            listener(message)
