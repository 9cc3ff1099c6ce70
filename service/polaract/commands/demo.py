"""Printing a simulated camera's predictions beside the truth."""

from collections.abc import Callable

from rich.console import Console

from polaract.config import SimulatedSource
from polaract.live.messages import Message, Prediction
from polaract.sources.simulated.feed import Witness


def commentator(source: SimulatedSource) -> Callable[[Message], None]:
    console, witness = Console(highlight=False), Witness(source)

    def comment(message: Message) -> None:
        if isinstance(message, Prediction):
            window = message.window
            truth = witness.action(window.first_frame, window.last_frame)
            colour = "green" if message.label == truth else "yellow"
            console.print(
                f"[dim]{window.last_frame / source.fps:6.1f} s[/]  true: {truth:16}  "
                f"predicted: [{colour}]{message.label:16}[/] {message.score:4.0%}  "
                f"[dim]{message.latency_ms:3.0f} ms[/]"
            )

    return comment
