"""The whole loop, in one running service: record from the page, train, swap in, see events.

python -m benchmarks.retrain OUT
"""

import sys
import time
from pathlib import Path

from playwright.sync_api import expect

from polaract.sources.simulated.script import episodes
from tests.browser import browser_page
from tests.programs import eventually, output, serving

FPS, RECORDING_S, CLIPS = 4.5, 8, 12
MOVES = ["left_to_right", "right_to_left"]
SCRIPTS = {"a": MOVES, "b": MOVES, "c": MOVES, "idle": ["none"]}


def record_examples(server, page):
    """Like a person who knows the script, it presses Record shortly before each action."""
    scripts = {id: episodes(seed, SCRIPTS[id]) for seed, id in enumerate(SCRIPTS)}
    coming = {id: next(script) for id, script in scripts.items()}
    while True:
        counts = server.http.get("/v1/recordings").json()["labels"]
        if all(counts.get(label, 0) >= CLIPS for label in [*MOVES, "none"]):
            return counts
        for card, id in zip(page.locator(".camera").all(), SCRIPTS, strict=True):
            lead_s = coming[id].core_s[0] - server.camera(id)["frames"] / FPS
            button = card.get_by_role("button", name="Record")
            if lead_s < 3.5 and button.is_enabled():
                if lead_s > 0.5:
                    card.get_by_label("Label", exact=True).fill(coming[id].action)
                    button.click()
                coming[id] = next(scripts[id])
        time.sleep(0.3)


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    out.mkdir()
    source = {"type": "simulated", "fps": FPS}
    cameras = {
        id: {
            "source": source | {"seed": seed, "actions": SCRIPTS[id]},
            "recording": {"size": "204x170"},
        }
        for seed, id in enumerate(SCRIPTS)
    }
    with serving(out, {"cameras": cameras}) as server:
        with browser_page(height=200) as page:
            page.goto(server.url)
            expect(page.locator(".camera")).to_have_count(len(SCRIPTS))
            print("recorded", record_examples(server, page), flush=True)
        folders = "--data", out / "data/recordings", "--out", out / "models/mine"
        print(
            output(
                "polaract-exporter",
                "train",
                "stpnet",
                *folders,
                "--set=size=64x54",
                "--set=epochs=50",
            )
        )
        eventually(lambda: server.http.get("/v1/models").json()["models"])
        with browser_page(height=200) as page:
            page.goto(server.url)
            for choice in (
                page.get_by_label("Model", exact=True).nth(n) for n in range(len(SCRIPTS))
            ):
                choice.select_option("mine")
            time.sleep(60)
            print("the page lists", page.locator("#events li b").all_inner_texts())
        for id in SCRIPTS:
            events = server.http.get("/v1/events", params={"camera": id}).json()["events"]
            print(id, [event["label"] for event in reversed(events)])
