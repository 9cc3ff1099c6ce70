"""A bundle's events on new simulated scenes, faster than real time.

python -m benchmarks.events BUNDLE [--minutes 30] [--idle-minutes 60] [--seed 200]
python -m benchmarks.events BUNDLE --fit     # writes its labels' lags, from other scenes
"""

import argparse
from collections import defaultdict
from itertools import islice, takewhile
from pathlib import Path

import cv2
import numpy as np

from polaract.config import SimulatedSource
from polaract.event_rules import EventRules, Rule
from polaract.pipeline.pipeline import Pipeline
from polaract.recognizers.bundle_writing import write_card
from polaract.recognizers.loading import load
from polaract.sources.simulated.feed import frames
from polaract.sources.simulated.script import Action, episodes

SCENE_S = 150  # Each scene has another table, lamp and person.
FITTING_SEED = 5000


def scenes(model, minutes, seed, rules=None, **settings):
    """Gives each scene's actions and its events. A scene ends in a pause."""
    for own in range(seed, seed + round(minutes * 60 / SCENE_S)):
        source = SimulatedSource(type="simulated", seed=own, fps=model.card.fps, **settings)
        script = episodes(own, [Action(name) for name in source.actions or Action])
        script = list(takewhile(lambda episode: episode.keys[0][0] < SCENE_S, script))
        shown = islice(frames(source), int(script[-1].keys[0][0] * source.fps))
        results = Pipeline(model, rules=rules).run(shown)
        events = [r for r in results if r.type == "event" and r.phase == "end" and not r.withdrawn]
        yield [episode for episode in script[:-1] if episode.action is not Action.NONE], events


def outcomes(scenes):
    """Gives each action with its event, or with None unless it has exactly one, the right one.

    An event belongs to the last action whose hand had come in when it was announced.
    """
    for actions, events in scenes:
        starts_s = [action.keys[0][0] for action in actions]
        owners = np.searchsorted(starts_s, [event.announced_s for event in events]) - 1
        for place, action in enumerate(actions):
            own = [event for event, owner in zip(events, owners, strict=True) if owner == place]
            yield action, own[0] if [event.label for event in own] == [action.action] else None


def fit_lags(model, bundle, minutes):
    """A label's lags are its events' median errors under the default rule, which has none."""
    errors_s = defaultdict(list)
    for action, event in outcomes(scenes(model, minutes, FITTING_SEED, Rule().model_dump())):
        if event:
            errors_s[event.label].append(np.subtract((event.start_s, event.end_s), action.core_s))
    lags_s = {
        label: np.median(x, axis=0).round(2).tolist() for label, x in sorted(errors_s.items())
    }
    labels = {label: Rule(start_lag_s=a, end_lag_s=b) for label, (a, b) in lags_s.items()}
    write_card(bundle, model.card.model_copy(update={"events": EventRules(labels=labels)}))


def measure(model, minutes, seed):
    found = list(outcomes(scenes(model, minutes, seed)))
    right = [(action.core_s, event) for action, event in found if event]
    errors_s = abs(np.array([np.subtract((e.start_s, e.end_s), true_s) for true_s, e in right]))
    delays_s = [event.announced_s - end_s for (_, end_s), event in right]
    print(f"exactly one event, and the right one: {len(right)} of {len(found)} actions")
    print(f"start and end both within 1 s: {(errors_s.max(1) <= 1).sum()} of {len(found)}")
    print("median error of start, end: {:.2f} s, {:.2f} s".format(*np.median(errors_s, axis=0)))
    median_s, late_s = np.quantile(delays_s, [0.5, 0.95])
    print(f"announced after the action's end: median {median_s:.1f} s, 95% {late_s:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--fit", action="store_true")
    for option, default in {"--minutes": 30, "--idle-minutes": 60, "--seed": 200}.items():
        parser.add_argument(option, type=int, default=default)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = load(arguments.bundle)
    if arguments.fit:
        fit_lags(model, arguments.bundle, arguments.minutes)
    elif arguments.minutes:
        measure(model, arguments.minutes, arguments.seed)
    if arguments.idle_minutes and not arguments.fit:
        idle = scenes(model, arguments.idle_minutes, arguments.seed + 1000, actions=["none"])
        false = sum(len(events) for _, events in idle)
        print(f"false events in {arguments.idle_minutes} minutes of an empty hand: {false}")
