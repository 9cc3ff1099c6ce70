"""GenTL producers, and the cameras that they see."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polaract.errors import CameraError

PATH_VARIABLE = "GENICAM_GENTL64_PATH"

# GenTL's DEVICE_ACCESS_STATUS.
_ACCESS = {1: "free", 2: "in use", 3: "no access", 4: "in use", 5: "in use", 6: "in use"}


@dataclass(frozen=True)
class Device:
    serial: str
    vendor: str
    model: str
    access: str


def find_producers(given: Path | None) -> list[Path]:
    if given:
        if not given.is_file():
            raise CameraError(f"producer: there is no file {given}")
        return [given]
    folders = filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep))
    if found := sorted({path for folder in folders for path in Path(folder).glob("*.cti")}):
        return found
    raise CameraError(
        "there is no GenTL producer. It is a .cti file that comes with your camera maker's SDK, "
        f"such as Arena, Spinnaker or Impact Acquire. Install one, which sets {PATH_VARIABLE}, "
        "or give the file as `producer`"
    )


@contextmanager
def discovered(producers: Sequence[Path]) -> Iterator[Any]:
    """A harvester that has looked for cameras. Looking closes those that this process has open."""
    from harvesters.core import Harvester

    with Harvester() as harvester:
        faults = []
        for producer in producers:
            try:
                harvester.add_file(str(producer), check_existence=True, check_validity=True)
            except OSError as error:
                faults.append(f"{producer} can't be loaded: {error}")
        if len(faults) == len(producers):
            raise CameraError(f"producer: {'; '.join(faults)}")
        harvester.update()  # It hides a producer's failure, and skips the producers after it.
        if not (harvester.has_revised_device_info_list or harvester.device_info_list):
            raise CameraError(
                f"one of {', '.join(map(str, producers))} failed while looking for cameras; "
                "give your camera's own as `producer`"
            )
        yield harvester


def devices(harvester: Any) -> list[Device]:
    """In the order of the harvester's own list."""
    facts = [info.property_dict for info in harvester.device_info_list]
    return [
        Device(
            serial=f["serial_number"] or f["id_"],  # A producer may withhold any of these.
            vendor=f["vendor"] or "?",
            model=f["model"] or "?",
            access=_ACCESS.get(f["access_status"], "?"),
        )
        for f in facts
    ]


def choose(found: list[Device], serial: str | None) -> int:
    serials = list(dict.fromkeys(device.serial for device in found))
    if serial is None and len(serials) > 1:
        raise CameraError(f"there are several cameras; set `serial` to one of {', '.join(serials)}")
    for index, device in enumerate(found):
        if serial in (None, device.serial):
            return index
    wanted = f"with serial {serial} " if serial else ""
    others = f"found: {', '.join(serials)}" if serials else "check its power, cable and subnet"
    raise CameraError(f"no camera {wanted}was found; {others}")
