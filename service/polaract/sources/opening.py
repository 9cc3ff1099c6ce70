"""From a source's settings to its feed. Each imports its libraries only if it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polaract.sources.source import Demand, Feed

if TYPE_CHECKING:
    from polaract.config import Source


def open_feed(source: Source, demand: Demand) -> Feed:
    match source.type:
        case "genicam":
            from polaract.sources.genicam.camera import capture

            return capture(source, demand)
        case "file":
            from polaract.sources.replay import replay

            return replay(source, demand)
        case "simulated":
            from polaract.sources.simulated.feed import simulate

            return simulate(source)
