"""From no model to right live events by the page alone, with a script in place of a person.

python -m benchmarks.retrain OUT         on the demo's simulated scene
python -m benchmarks.retrain OUT DATA    on the GigE rig, playing UT-Interaction's real videos

It marks five examples of each action by key while they happen, and one more with a wrong key.
It teaches, deletes the wrong example, confirms or corrects some events, and teaches again.
Then it compares new events with the truth. On the rig, those show other people.
"""

import tests  # noqa: F401  Enters a network namespace, which must come before any thread.

# isort: split
import io
import sys
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import expect

from polaract.labels.datasets import read_examples
from polaract.polarization.layouts import Layout
from polaract.sources.simulated.script import Action, episodes
from tests.browser import browser_page
from tests.gige.rig import Camera, build_producer
from tests.page.steps import add_labels, go_to, judge, press, teach
from tests.programs import serving

EXAMPLES, REVIEWED, CHECKED = 5, 5, 15
RIG_FPS, RIG_SIZE, PAUSE_FRAMES = 30, (200, 150), 36


class Demo:
    labels = [action.value for action in Action if action is not Action.NONE]

    @contextmanager
    def serving(self, out):
        self._script = list(islice(episodes(seed=4), 500))
        with serving(out, None, "--demo") as self._server:
            yield self._server

    def action_now(self):
        time_s = self._server.camera("demo")["frames"] / 9
        shown = (e.action for e in self._script if e.core_s[0] <= time_s < e.core_s[1])
        return next((str(action) for action in shown if action != "none"), None)

    def move_on(self):
        """The scene never repeats."""


class Rig:
    """Each action lies between its first and last frames, held still under the sensor's noise."""

    labels = ["handshake", "hug", "kick", "point", "push"]

    def __init__(self, folder):
        examples = read_examples(folder, Layout.INTENSITY)
        firsts = {(e.subject, e.label): e for e in reversed(examples) if e.label in self.labels}
        people = sorted({subject for subject, _ in firsts})
        groups = people[:6], people[6:7], people[7:]  # To mark, to correct on, and to check on.
        self._loops = [[e for (who, _), e in sorted(firsts.items()) if who in g] for g in groups]
        self._truth = []

    @contextmanager
    def serving(self, out):
        with Camera(self._next_loop(), *RIG_SIZE) as self._camera:
            source = {"type": "genicam", "producer": build_producer(out), "layout": "intensity"}
            source["features"] = {"AcquisitionFrameRate": str(RIG_FPS)}
            camera = {"source": source}
            config = {"cameras": {"rig": camera}, "events": {"clips": {"keep": True}}}
            with serving(out, config) as self._server:
                yield self._server

    def action_now(self):
        answer = self._server.http.get("/v1/cameras/rig/snapshot?view=raw")
        high, low = np.load(io.BytesIO(answer.content))[0, 0, :2].tolist()
        return self._truth[256 * high + low]

    def move_on(self):
        self._camera.play(self._next_loop())

    def _next_loop(self):
        payloads, rng = [], np.random.default_rng(0)
        for example in self._loops.pop(0):
            planes = (frame.planes()[0] for frame in example.clip.frames(polarized=False))
            pictures = (cv2.resize(x, RIG_SIZE, interpolation=cv2.INTER_AREA) for x in planes)
            action = [(picture, example.label) for picture in pictures]
            before, after = ([(action[end][0], None)] * PAUSE_FRAMES for end in (0, -1))
            for picture, label in before + action + after:
                noisy = (picture + rng.normal(0, 1, picture.shape)).clip(0, 255).astype(np.uint8)
                noisy[0, :2] = divmod(len(self._truth), 256)  # The frame's number.
                self._truth.append(label)
                payloads.append(noisy.tobytes())
        return payloads


def actions(scene, page):
    """Gives an action's label as it starts, and None as it ends. The first is seen whole."""
    shown = None
    while scene.action_now():
        page.wait_for_timeout(40)
    while True:
        if (now := scene.action_now()) != shown:
            yield (shown := now)
        page.wait_for_timeout(40)


def mark_a_take(scene, page):
    """Returns the wrong example's label, and its number among that label's."""
    keys, counts, wrong = add_labels(page, scene.labels), Counter(), None
    page.keyboard.press("r")
    expect(page.get_by_role("button", name="Stop take")).to_be_visible()
    for label in (changes := actions(scene, page)):
        if counts.total() == 4:
            label = scene.labels[scene.labels.index(label) - 1]
            wrong = label, counts[label]
        page.keyboard.press(keys[label])
        next(changes)
        page.keyboard.press(keys[label])
        counts[label] += 1
        if all(counts[x] >= EXAMPLES + (wrong is None or x == wrong[0]) for x in scene.labels):
            break
    page.wait_for_timeout(1000)
    press(page, "Stop take")
    expect(page.locator(".mark")).to_have_count(counts.total())
    print("marked", dict(counts), "with one wrong", wrong[0], flush=True)
    return wrong


def watch(scene, page, server, count):
    """Returns the next actions, and the events meanwhile, each with the action that it overlaps."""
    scene.move_on()
    page.wait_for_timeout(1000)
    changes = actions(scene, page)
    true = [(x, time.time(), next(changes) or time.time()) for x in islice(changes, count)]
    page.wait_for_timeout(4000)
    found = []
    for event in server.http.get("/v1/events").json()["events"]:
        start, end = (datetime.fromisoformat(event[x] or "2200-01-01") for x in ("start", "end"))
        start_s, end_s = start.timestamp(), end.timestamp()
        if true[0][1] < end_s and start_s < true[-1][2]:
            overlap_s, action = max((min(end_s, a[2]) - max(start_s, a[1]), a) for a in true)
            found.append((event, action if overlap_s > 0 else ("none",)))
    right = {action for event, action in found if event["label"] == action[0]}
    print(f"{len(right)} of {count} actions had a right event; {len(found)} events", flush=True)
    return found


def timed_teach(page):
    start_s = time.monotonic()
    sentences = teach(page)
    print(f"taught and live in {time.monotonic() - start_s:.0f} s:", *sentences, flush=True)


def main(out, scene):
    out.mkdir()
    with scene.serving(out) as server, browser_page(1280, 800) as page:
        start_s = time.monotonic()
        page.goto(server.url)
        page.locator(".tile[data-state=streaming]").click()
        page.get_by_label("Model", exact=True).select_option("")
        label, number = mark_a_take(scene, page)
        timed_teach(page)
        print("doubtful:", page.locator(".example .about").all_inner_texts())

        go_to(page, "Examples")
        page.get_by_label(f"Delete this example of {label}").nth(number).click()
        expect(page.locator(".toast")).to_contain_text("left out")
        reviewed = watch(scene, page, server, REVIEWED)
        for event, action in reviewed:
            page.goto(f"{server.url}/#/events?event={event['id']}")
            judge(page, action[0])
        press(page, "Close")
        corrected = sum(event["label"] != action[0] for event, action in reviewed)
        print(f"confirmed {len(reviewed) - corrected} and corrected {corrected}")

        timed_teach(page)
        print(f"so far {time.monotonic() - start_s:.0f} s")
        watch(scene, page, server, CHECKED)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Rig(Path(sys.argv[2])) if sys.argv[2:] else Demo())
