"""`teach`: from labelled examples to a bundle."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import Field

from polaract.errors import SettingError
from polaract.event_rules import EventRules, resolve
from polaract.learning.cache import in_use
from polaract.learning.describing import Describers
from polaract.learning.event_measures import event_measures
from polaract.learning.examples import Example
from polaract.learning.rule_fitting import fit_rules, shortest_clip_s
from polaract.learning.splits import Split, folds, split
from polaract.learning.teaching import graphs
from polaract.learning.teaching.again import DataSet, Lessons
from polaract.learning.teaching.codebook import fit_codebook
from polaract.learning.teaching.footage import Encoder, Footage, FootageCache
from polaract.learning.teaching.heads import ORDER_WEIGHTS, Head, for_clips
from polaract.learning.teaching.pretrained import Pretrained
from polaract.learning.teaching.report import Findings, NetworkFindings, report, sentence_on_test
from polaract.learning.teaching.ridge import Choice, Ridge
from polaract.learning.teaching.samples import gather
from polaract.learning.teaching.timing import Timing, held_out_timelines
from polaract.recognizers.bundle import CARD, Card, read_card
from polaract.recognizers.bundle_writing import drafted, write_card
from polaract.recognizers.session import Session, usable_cores
from polaract.recognizers.taught import descriptors, features
from polaract.recognizers.taught.descriptors import INTENSITY_KINDS, KINDS
from polaract.recognizers.taught.motion import SIZE
from polaract.schemas import RESERVED_LABELS
from polaract.settings import Positive, Settings

Progress: TypeAlias = Callable[[str, float], None]
"""Takes what is being done, and the share of all the work that is behind."""

MOST_LABELS = 200

_MOST_SPOILT_S = 900  # More footage than this has variety enough of its own.
_FEW_FRAMES = 500  # Up to so many, starting processes takes longer than they save.
_MOST_PROCESSES = 16
_FOLDS = 5
_EVENT_FIGURES = ("true", "found", "overlaps", "false_per_hour", "start_error_s", "end_error_s")
_WINDOW_PENALTY = 1.0
# Without a network, and with one: its features are few, and alike from clip to clip.
_CLIP_PENALTY = {False: 0.5, True: 0.1}
# The highest threshold of `unknown`, as a share of the usual lead. Validation on one subject can't
# show how far scores fall on another.
_MOST_UNKNOWN = {True: 0.5, False: 0.2}
_WINDOWS_KEPT = 0.9  # An event needs only most of its windows.


class TeachOptions(Settings):
    mirror: bool = Field(default=False, description="A mirror image shows the same action")
    polarization: bool = Field(default=True, description="Read it, where validation shows a gain")
    keep: Annotated[float, Field(ge=0.5, lt=1)] = Field(
        default=0.99, description="The share of taught clips to keep. Less gives more `unknown`"
    )
    fps: Annotated[Positive, Field(ge=0.5, le=60)] | None = Field(
        default=None, description="The model's rate, if not the one that suits the actions"
    )
    test_subjects: list[str] = Field(default=[], description="To hold out, and score at the end")
    drop_labels: bool = Field(default=False, description="Teaching again may lose labels")
    start_over: bool = Field(default=False, description="Leave out what it was taught from before")


@in_use()
def teach(
    data: DataSet | Sequence[Example],
    out: Path,
    options: TeachOptions | None = None,
    progress: Progress | None = None,
    network: Path | None = None,
    earlier: Path | None = None,
) -> Card:
    """Writes a bundle, whole or not at all. Its card's `results["report"]` says how it went.

    `network` is a trained STP-Net's bundle, on whose features to teach. If there is a model at
    `earlier`, which is `out` unless given, the data is added to that model's.
    """
    options, tell = options or TeachOptions(), progress or (lambda stage, share: None)
    if network and network.resolve() == out.resolve():
        raise SettingError("features: the new model would replace that network; write it elsewhere")
    lessons, earlier = Lessons.of(data), earlier or out
    if (earlier / CARD).exists() and not options.start_over:
        lessons = lessons.with_those_of(earlier.name, read_card(earlier), options.drop_labels)
    examples = lessons.examples
    actions = {example.label for example in examples} - set(RESERVED_LABELS)
    if not 0 < len(actions) <= MOST_LABELS:
        raise SettingError(
            f"teaching needs examples of 1 to {MOST_LABELS} actions, and has {len(actions)}"
        )
    with drafted(out) as bundle:
        parts = split(list(examples), options.test_subjects, 0, seed=0)
        pretrained = Pretrained.copied(network, bundle, parts, options) if network else None
        if pretrained:
            timing = Timing.of(parts.training, pretrained.card.fps, pretrained.network.use.reach)
        else:
            timing = Timing.of(parts.training, options.fps)
        parts = split(list(examples), options.test_subjects, 0, seed=0, margin_s=timing.span_s)
        length_s = sum(example.length_s for example in parts.training)
        cores = min(usable_cores(), _MOST_PROCESSES) if length_s * timing.fps > _FEW_FRAMES else 1
        with Describers(cores) as describers:
            cache = FootageCache(timing.fps, describers, pretrained)
            footage = cache.describe(
                parts.training + parts.validation,
                length_s <= _MOST_SPOILT_S,
                lambda share: tell("Describing the examples", 0.7 * share),
            )
            extra = cache.distractions(_reads_polarization(footage, options))
        card = _learn(bundle, parts, footage, extra, timing, options, pretrained, tell)
        card.training["data_sets"] = [
            each and each.model_dump(mode="json", exclude_none=True) for each in lessons.data_sets
        ]
        if added := [str(each.path) for each in lessons.data_sets[1:] if each]:
            sentence = f"As before, it has also learnt from {', '.join(added)}."
            card.results["report"]["sentences"].append(sentence)
        write_card(bundle, card)
        if parts.test:
            from polaract.learning.evaluation import evaluate

            tell("Testing", 0.95)
            card.results["test"] = evaluate(bundle, parts.test).summary()
            card.results["report"]["sentences"].insert(0, sentence_on_test(card.results["test"]))
            write_card(bundle, card)
    tell("Done", 1)
    return card


def _reads_polarization(footage: list[Footage], options: TeachOptions) -> bool:
    return options.polarization and all(each.polarized for each in footage)


def _learn(
    bundle: Path,
    parts: Split,
    footage: list[Footage],
    extra: list[Footage],
    timing: Timing,
    options: TeachOptions,
    pretrained: Pretrained | None,
    tell: Progress,
) -> Card:
    tell("Learning", 0.7)
    labels = [*(x for x in parts.labels if x not in RESERVED_LABELS), *RESERVED_LABELS]
    readable = _reads_polarization(footage, options)
    network = pretrained.network if pretrained else None
    codebook = fit_codebook(footage, descriptors.kind_count(readable), options.mirror)
    graphs.write_encoder(path := bundle / features.ENCODER_GRAPH, codebook)
    encoder = Encoder(Session(path), network)
    material = gather([*footage, *extra], encoder, labels, timing.windows, timing.delays)

    tell("Validating", 0.8)
    splits = [parts] if parts.validation else folds(parts.training, _FOLDS, timing.span_s)
    always = [example for each in extra for example in each.examples]
    clips = Ridge(material.clips, labels, splits, always, _CLIP_PENALTY[bool(network)])
    windows = Ridge(material.windows, labels, splits, always, _WINDOW_PENALTY)
    plain = tuple(float(kind < len(INTENSITY_KINDS)) for kind in range(encoder.kinds))
    if any(each.timed for each in footage):
        kinds = windows.choose_kinds(Choice(timing.candidates()[-1], plain)).kinds
    else:
        kinds = clips.choose_kinds(Choice(ORDER_WEIGHTS[0], for_clips(plain))).kinds
        kinds = (*plain[: len(INTENSITY_KINDS)], *kinds[len(INTENSITY_KINDS) :])
    most = _MOST_UNKNOWN[len({example.subject for example in parts.training}) > 1]
    keep = options.keep, 1 if options.keep < TeachOptions().keep else most
    clip_head = Head.fit(clips, for_clips(kinds), ORDER_WEIGHTS, keep, bool(network))
    window_head = Head.fit(
        windows, kinds, timing.candidates(), (_WINDOWS_KEPT, most), bool(network)
    )

    alone = not (clip_head.choice.kinds[0] or window_head.choice.kinds[0])
    count = 0 if alone else descriptors.kind_count(kinds != plain)
    kept = [*range(count), *([-1] if network else [])]
    if alone:
        path.unlink()
    else:
        graphs.write_encoder(path, codebook.first(count))
    clip_head.write(bundle / features.CLIP_HEAD, parts.training, kept)
    window_head.write(bundle / features.WINDOW_HEAD, parts.training, kept)
    shown = [e for e in parts.training if e.label not in RESERVED_LABELS]
    method = features.Method(
        descriptors=descriptors.VERSION,
        windows=timing.windows[: np.count_nonzero(window_head.choice.windows)],
        faint=[material.faint[kind] for kind in kept],
        longest_clip_s=round(max(3 * max(example.length_s for example in shown), 12), 1),
        network=network.use if network else None,
    )

    tell("Choosing the event rules", 0.9)
    encoder = Encoder(None if alone else Session(path), network)
    rules, events = _rules(encoder, method, window_head, kept, splits, footage, timing)
    judged = partial(clip_head.judged, material.clip_examples)
    findings = Findings(
        parts.training,
        judged(),
        judged(for_clips(plain)) if readable and not network else None,
        [KINDS[kind] for kind in range(len(INTENSITY_KINDS), count) if kinds[kind]],
        events,
        partly_polarized=not readable
        and options.polarization
        and any(x.polarized for x in footage),
    )
    if pretrained:
        without = Head.fit(clips, for_clips(kinds), ORDER_WEIGHTS, keep)
        found = NetworkFindings(
            pretrained.name,
            alone,
            without.judged(material.clip_examples),
            pretrained.seen_in_validation(parts),
            too_slow=Timing.of(parts.training, None).fps > 1.5 * timing.fps,
        )
        findings = replace(findings, network=found)
    frames = timing.windows[0][1]
    card = Card(
        kind="taught",
        labels=labels,
        frames=frames,
        fps=timing.fps,
        size=SIZE,
        inputs=["intensity", *findings.polarization],
        streams=True,
        cell=shown[0].clip.cell,
        events=rules,
        shortest_clip_s=shortest_clip_s(shown, 2 * frames / timing.fps),
        method=method.model_dump(exclude_none=True),
        training={
            "options": options.model_dump(exclude={"drop_labels", "start_over"}),
            "subjects": parts.subjects(),
            "examples": dict(Counter(e.label for e in parts.training if e.kind != "between")),
        },
        results={"validation": findings.figures(), "report": report(findings)},
    )
    return pretrained.named_in(card) if pretrained else card


def _rules(
    encoder: Encoder,
    method: features.Method,
    head: Head,
    kinds: list[int],
    splits: list[Split],
    footage: list[Footage],
    timing: Timing,
) -> tuple[EventRules, dict[str, Any] | None]:
    """The event rules and, where there are true times to try them on, the events' measures."""
    delay, labels = timing.delays[head.choice.delay], head.ridge.labels
    heads = [
        (fold, head.weights(taught, kinds))
        for fold, (taught, held) in zip(splits, head.ridge.folds, strict=True)
        if held.any() and any(example.timed for example in fold.validation)
    ]
    timelines = held_out_timelines(footage, encoder, method, heads, head.calibration)
    if not any(timeline.truth.actions for timeline in timelines):
        return timing.rules(delay), None
    reach_s = (method.windows[-1][1] + timing.reach + delay) / timing.fps
    # Where no rule finds anything, the fit gives no lags, and those of the timing stand.
    fitted = fit_rules(labels, timelines, reach_s)
    rules = timing.steadied(fitted) if "start_score" in fitted.given() else timing.rules(delay)
    resolved = resolve(labels, reach_s, rules)
    events = event_measures([(x.truth, x.events(labels, resolved)) for x in timelines])
    # The quick replay gives only rough moments of announcement.
    delay_s = median(rule.start_lag_s + rule.min_duration_s for rule in resolved.values())
    return rules, {key: events[key] for key in _EVENT_FIGURES} | {"delay_s": round(delay_s, 2)}
