"""From a source's settings to its feed. Each imports its libraries only if it is used."""

from polaract.config import FileSource, GenicamSource, SimulatedSource, Source
from polaract.sources.source import Demand, Feed


def open_feed(source: Source, demand: Demand) -> Feed:
    match source:
        case GenicamSource():
            from polaract.sources.genicam.camera import capture

            return capture(source, demand)
        case FileSource():
            from polaract.sources.replay import replay

            return replay(source, demand)
        case SimulatedSource():
            from polaract.sources.simulated.feed import simulate

            return simulate(source)
