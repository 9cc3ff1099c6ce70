"""Blacking out all but the people, for the STP-Net recipes that read masked frames."""

from pathlib import Path

import numpy as np

from polaract.errors import BundleError
from polaract.polarization.reduce import Reduced
from polaract.recognizers.actar.people import PoseModels
from polaract.recognizers.actar.picture import grey_of
from polaract.recognizers.actar.poses import BlazePose
from polaract.recognizers.actar.tracker import STARTS
from polaract.session import Device

_MOST_PEOPLE = 4


class PersonMask:
    """Each frame on its own, so that a window's scores don't depend on what came before it."""

    def __init__(self, folder: Path, device: Device) -> None:
        pose_models = PoseModels(folder, device)
        if not isinstance(pose_models.pose, BlazePose):
            raise BundleError(f"{folder}: its pose model gives no masks")
        self._detect, self._mask = pose_models.detect, pose_models.pose.mask

    def __call__(self, frame: Reduced) -> Reduced:
        picture = grey_of(frame)
        keep = np.zeros(picture.shape, bool)
        for found in self._detect(picture)[:_MOST_PEOPLE]:
            if found[4] >= STARTS:
                keep |= self._mask(picture, found[:4])
        return frame * keep
