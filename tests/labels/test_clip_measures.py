import numpy as np
import pytest
from scipy.special import softmax

from polaract.evaluation.clip_measures import TITLES, summary
from polaract.training.unknown import fit_temperature


def test_a_case_worked_out_on_paper():
    truths = np.array([0, 0, 0, 1])
    scores = np.array([[0.9, 0.1, 0], [0.3, 0.7, 0], [0.2, 0.1, 0.7], [0.4, 0.6, 0]])
    found = summary(truths, scores)
    average_precisions = (1 + 2 / 3 + 3 / 4) / 3, 1 / 2
    expected = 1 / 2, (1 / 3 + 1) / 2, (1 / 2 + 2 / 3) / 2, 3 / 4, np.mean(average_precisions)
    assert [found[key] for key in TITLES] == pytest.approx(expected)
    assert found["intervals"]["top1"] == pytest.approx([0.150, 0.850], abs=1e-3)


def test_a_perfect_score_on_few_clips_is_not_certain():
    low, high = summary(np.arange(4), np.eye(4))["intervals"]["f1"]
    assert (low < 0.6, high) == (True, 1)


def test_calibration_finds_a_known_overconfidence():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (3000, 4))
    targets = rng.multinomial(1, softmax(honest, axis=1)).argmax(1)
    assert fit_temperature(list(3 * honest[:, None]), targets) == pytest.approx(3, rel=0.1)


def test_a_few_right_answers_give_no_certainty():
    logits = 5 * np.eye(3)
    temperature = fit_temperature(list(logits[:, None]), np.arange(3))
    assert softmax(logits / temperature, axis=1).max() == pytest.approx(0.8, abs=0.02)
