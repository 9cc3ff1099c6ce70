"""Setting a camera up on the page."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.steps import drag, fits_a_phone, press
from tests.programs import replayed, serving
from tests.samples import light, mosaic


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [("90,45,135,0", "The angles are right"), ("0,135,45,90", "set cell: [90, 45, 135, 0]")],
)
def test_a_region_is_read_and_a_wrong_cell_is_named(tmp_path, page, cell, verdict):
    """The picture holds a polarizer at 0 degrees, one at 45, and none."""
    thirds = [
        np.tile(light(*x, 90)[:, None, None], (72, 32)) for x in ((0, 0.9), (45, 0.9), (0, 0))
    ]
    np.save(tmp_path / "live.npy", [mosaic(np.dstack(thirds).round().astype("u1"))] * 8)
    camera = replayed("live.npy", None, layout="mosaic", cell=cell) | {"check_picture": False}
    with serving(tmp_path, {"cameras": {"a": camera}}) as server:
        server.reaches("a", "streaming")
        page.goto(f"{server.url}/#/cameras/a")
        reading, turn = page.get_by_label("The region's polarization"), 90 * cell.startswith("0")

        def read(left, text):
            drag(page, page.locator(".measuring"), (left, 0.2), (left + 0.2, 0.8))
            expect(reading).to_have_text(text)

        read(0.75, "No AoP · DoP 0.000")
        press(page, "Check the angles"), press(page, "It is in place")
        expect(page.locator(".step")).to_contain_text("hardly polarized")
        for left, aop in (0.05, 0), (0.4, 45):
            read(left, f"AoP {aop + turn}.0° · DoP 0.900")
            press(page, "It is in place")
        expect(page.locator(".step")).to_contain_text(verdict)
        for view in "No glare", "Exposure":
            with page.expect_response(f"**view={view.lower().replace(' ', '-')}") as answer:
                press(page, view)
            assert answer.value.ok
        assert fits_a_phone(page)
        page.goto("about:blank")
