"""Routes that teach a model from the recordings, report on it, and bring back its versions."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from fastapi import Path as PathParameter
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from polaract.api.problems import named, not_among
from polaract.errors import SettingError
from polaract.files import remove
from polaract.learning.datasets import find_manifest
from polaract.recognizers.versions import Version, previous, versions_of
from polaract.runtime.service import Service
from polaract.runtime.teaching import Job, Teacher
from polaract.schemas import RESERVED_LABELS


def _model_name(text: str) -> str:
    plain = all(letter.isalnum() or letter in "_-. " for letter in text) and text == text.strip()
    if not plain or text[0] in "-." or len(text.encode()) > 100:
        raise ValueError("a model's name is a short word of letters, digits, spaces and _ - .")
    return text


ModelName = Annotated[str, PathParameter(), AfterValidator(_model_name)]


class TeachRequest(BaseModel):
    """Beside these it takes the options of `polaract teach`, such as `mirror`."""

    model_config = ConfigDict(extra="allow")

    cameras: list[str] = Field(default=[], description="To switch to the model once it is loaded")
    features: str | None = Field(
        default=None, description="The name of a trained STP-Net, on whose features to teach"
    )


class Teaching(BaseModel):
    job: Job | None = Field(description="The one that is running, or else the last")


class Doubt(BaseModel):
    """An example that looks mislabelled."""

    recording: str | None = Field(description="Its id, unless it has been moved or deleted")
    start_s: float
    end_s: float
    given: str
    suggested: str
    score: float


class Report(BaseModel):
    sentences: list[str]
    examples: dict[str, int] = Field(description="How many of each label it was taught")
    options: dict[str, Any] = Field(description="With which it was taught")
    doubtful: list[Doubt]
    has_previous: bool = Field(description="Whether the model before it can be brought back")


class VersionReport(BaseModel):
    id: str
    date: datetime = Field(description="When it was made")
    live: bool
    kind: str
    labels: list[str]
    examples: dict[str, int] = Field(description="How many of each label it was taught")
    scores: dict[str, Any] = Field(description="Its card's `validation` and `test` results")

    @classmethod
    def of(cls, version: Version) -> "VersionReport":
        card = version.card
        return cls(
            id=version.id,
            date=version.made,
            live=version.live,
            kind=card.kind,
            labels=card.labels,
            examples=card.training.get("examples", {}),
            scores={key: x for key, x in card.results.items() if key in ("validation", "test")},
        )


class Versions(BaseModel):
    versions: list[VersionReport]


def teaching_routes(service: Service, teacher: Teacher) -> APIRouter:
    router, store = APIRouter(prefix="/v1", tags=["teaching"]), service.recordings

    def bundle_of(name: str) -> Path:
        return service.registry.place_of(name)

    def version_of(name: str, id: str) -> Version:
        return named({each.id: each for each in versions_of(bundle_of(name))}, id, "version")

    @router.post("/models/{name}/teach", status_code=202)
    def teach(name: ModelName, request: TeachRequest | None = None) -> Job:
        """Teach from the recordings, in the background. `GET /v1/teaching` follows it.

        A model of that name keeps its other data, and the options that aren't given.
        """
        # These would slow each start by a third.
        from polaract.learning.teaching import TeachOptions, check_network

        request = request or TeachRequest()
        options = TeachOptions.checked(request.model_extra, "the options")
        if (earlier := service.registry.models.get(name)) and not options.start_over:
            given = options.model_dump(exclude_unset=True)
            options = TeachOptions(**earlier.card.training.get("options", {}) | given)
        for id in request.cameras:
            named(service.cameras, id, "camera")
        network = None
        if request.features is not None:
            card = named(service.registry.models, request.features, "model").card
            check_network(request.features, card)
            network = service.registry.place_of(request.features)
        labels = {label for each in store.listing() for label in each.example_labels}
        teachable = labels - set(RESERVED_LABELS) or (labels and earlier)
        if not (teachable or find_manifest(store.folder)):
            raise SettingError("there is no example of an action yet; record and mark some first")
        return teacher.start(name, options.model_dump(), request.cameras, network)

    @router.get("/teaching")
    async def get_teaching() -> Teaching:
        return Teaching(job=teacher.job)

    @router.delete("/teaching", status_code=204)
    def cancel() -> None:
        """Stop teaching. Every model stays as it was."""
        teacher.cancel()

    @router.get("/models/{name}/report")
    def get_report(name: ModelName) -> Report:
        """What teaching found, in plain words. It is empty for a model of another kind."""
        card = named(service.registry.models, name, "model").card
        told = card.results.get("report", {})
        doubts = told.get("doubtful", [])
        names = {Path(doubt["path"]).name for doubt in doubts}
        alike = (each for each in (store.listing() if doubts else []) if each.path.name in names)
        ids = {each.path.resolve(): each.id for each in alike}
        return Report(
            sentences=told.get("sentences", []),
            examples=card.training.get("examples", {}) if told else {},
            options=card.training.get("options", {}),
            doubtful=[Doubt(recording=ids.get(Path(each["path"])), **each) for each in doubts],
            has_previous=previous(bundle_of(name)) is not None,
        )

    @router.post("/models/{name}/revert")
    def revert(name: ModelName) -> Report:
        """Bring back the model before the last teaching. Doing it again undoes that."""
        if (version := previous(bundle_of(name))) is None:
            raise SettingError(f"no earlier version of {name} is kept")
        return restore_version(name, version.id)

    @router.get("/models/{name}/versions")
    def list_versions(name: ModelName) -> Versions:
        """The newest first. Each bundle that was replaced is kept until it is deleted."""
        if not (found := versions_of(bundle_of(name))):
            raise HTTPException(404, not_among(service.registry.models, name, "model"))
        return Versions(versions=list(map(VersionReport.of, found)))

    @router.post("/models/{name}/versions/{id}/restore")
    def restore_version(name: ModelName, id: str) -> Report:
        """Make that version the live one."""
        if not (version := version_of(name, id)).live:
            teacher.restore(name, version.path)
        return get_report(name)

    @router.delete("/models/{name}/versions/{id}", status_code=204)
    def delete_version(name: ModelName, id: str) -> None:
        """Delete it for good."""
        if (version := version_of(name, id)).live:
            raise HTTPException(409, "that version is live; restore another first")
        remove(version.path)

    return router
