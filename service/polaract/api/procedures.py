"""Routes for procedures, and for the stations at which they are checked."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from polaract.api.problems import named
from polaract.config import Name
from polaract.procedure import Procedure
from polaract.runtime.service import Service, procedure_revision
from polaract.schemas import CameraReport, StationReport

Revision = Annotated[
    str | None, Query(description="As it was read, or empty for a new one. A stale one gives 409")
]


class Procedures(BaseModel):
    procedures: dict[str, dict[str, Any]] = Field(description="Each as its file would hold it")
    revisions: dict[str, str]


class StationReports(BaseModel):
    stations: list[StationReport]


class ProcedureChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    procedure: str | None


def procedure_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["procedures"])

    @router.get("/procedures")
    def list_procedures() -> Procedures:
        known = service.procedures.items()
        return Procedures(
            procedures={name: procedure.written() for name, procedure in known},
            revisions={name: procedure_revision(procedure) for name, procedure in known},
        )

    @router.put("/procedures/{name}")
    def save_procedure(name: Name, procedure: Procedure, revision: Revision = None) -> Procedures:
        """It outlasts a restart. The stations that have it take it up at once."""
        service.set_procedure(name, procedure, revision)
        return list_procedures()

    @router.delete("/procedures/{name}", status_code=204)
    def delete_procedure(name: str, revision: Revision = None) -> None:
        named(service.procedures, name, "procedure")
        service.set_procedure(name, None, revision)

    @router.put("/cameras/{id}/procedure")
    def switch_procedure(id: str, choice: ProcedureChoice) -> CameraReport:
        """Give the camera another procedure, or none. A zone may name its own."""
        camera = named(service.cameras, id, "camera")
        service.switch_procedure(id, choice.procedure)
        return camera.report()

    @router.get("/stations")
    async def list_stations() -> StationReports:
        """Each camera or zone that has a procedure, with its running and its last cycle."""
        return StationReports(stations=service.stations())

    return router
