"""Other people's weights: fetched once, at a pinned revision, and checked."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polaract.errors import BundleError, SettingError
from polaract_exporter.data.cache import cache_folder


@dataclass(frozen=True)
class Part:
    repository: str
    revision: str
    file: str
    sha256: str
    licence: str

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.file}"

    @property
    def path(self) -> Path:
        return cache_folder() / "pretrained" / self.repository / self.file

    def fetch(self) -> Path:
        path = self.path
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._download(path)
            except Exception as error:  # Each HTTP client has errors of its own.
                raise BundleError(
                    f"{self.url} can't be downloaded ({type(error).__name__}); "
                    f"fetch it elsewhere and put it at {path}"
                ) from error
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise BundleError(f"{path} has the wrong checksum; delete it and try again")
        return path

    def _download(self, path: Path) -> None:
        from huggingface_hub import hf_hub_download

        hf_hub_download(self.repository, self.file, revision=self.revision, local_dir=path.parent)


BACKBONES = {
    "resnet18": Part(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "model.safetensors",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        "Apache-2.0",
    ),
    "resnet50": Part(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "model.safetensors",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "Apache-2.0",
    ),
    "inception_resnet_v2": Part(
        "timm/inception_resnet_v2.tf_in1k",
        "836b07d7d599da247de92f148c7a07fda18afced",
        "model.safetensors",
        "dbea26b13a5fc8351919fed6a94222c0577ce324b2765fd081a798f837ca9d72",
        "Apache-2.0",
    ),
}


def timm_model(name: str, pretrained: bool) -> Any:
    """Without its classifier."""
    import timm
    from safetensors.torch import load_file

    if name not in BACKBONES:
        raise SettingError(f"backbone: {name} is not one of {', '.join(BACKBONES)}")
    model: Any = timm.create_model(name)
    if pretrained:
        model.load_state_dict(load_file(BACKBONES[name].fetch()))
    model.reset_classifier(0)
    return model
