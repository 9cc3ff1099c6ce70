"""`polaract calibrate`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from polaract.cli.options import with_clip_options
from polaract.clips import calibrating
from polaract.clips.calibration import Calibration
from polaract.clips.options import ClipOptions
from polaract.clips.reader import Clip
from polaract.errors import ClipError, SettingError


@with_clip_options
def calibrate(
    dark: Annotated[Path, typer.Option(help="A clip filmed with the lens capped.")],
    out: Annotated[Path, typer.Option(help="The file to write, such as bench.npz.")],
    options: ClipOptions,
    flat: Annotated[Path | None, typer.Option(help="A clip of even, unpolarized light.")] = None,
) -> None:
    """Measure a sensor's black level and hot pixels, and with --flat its gain."""
    if not out.parent.is_dir():
        raise SettingError(f"--out {out}: there is no such folder")
    if out.exists():
        try:
            Calibration.read(out)
        except ClipError:
            raise SettingError(
                f"--out {out} exists and is no calibration; choose another name"
            ) from None
    found = calibrating.calibrate(
        options.applied_to(Clip(dark)), options.applied_to(Clip(flat)) if flat else None
    )
    found.write(out)
    print(f"black level  {np.median(found.dark):.2f}\nbad pixels   {found.bad.sum()}")
    if flat:
        print("gain         {:.3f} to {:.3f}".format(*np.percentile(found.gain, [1, 99])))
    print(f"Wrote {out}. Give it as a source's `calibration`, or as a clip's --calibration.")
