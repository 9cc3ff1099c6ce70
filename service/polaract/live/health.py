"""A camera's state and its cause, from what its worker and its model report. Time is passed in."""

from polaract.clips.sampling import GAP_PERIODS
from polaract.live.messages import CameraReport, State
from polaract.live.rate import Rate
from polaract.live.reports import Arrival
from polaract.sources.source import NETWORK_HINT, Pause

FRESH_S = 5.0
_LOSS_REMEMBERED_S = 10.0
_ONLY_LOSSES_S = 3.0


class Health:
    def __init__(self, report: CameraReport, model_fps: float | None, hop: int = 1) -> None:
        self.report = report
        self._model_fps, self._hop = model_fps, hop
        self._frames, self._predictions = Rate(), Rate()
        self._frame_s = self._loss_s = self._fresh_until_s = -float("inf")
        self._heard_since_s: float | None = None
        self._overrun = False

    def arrived(self, arrival: Arrival, now_s: float) -> None:
        report = self.report
        self._frames.update(arrival.time_s)
        self._frame_s = self._heard_since_s = now_s
        report.frames += 1
        report.gaps += arrival.after_gap
        report.fps, report.layout = round(self._frames.per_s, 2), arrival.layout
        if arrival.saturated is not None:
            report.saturated = arrival.saturated
        if self._model_fps is None:
            self._enter(State.STREAMING, now_s)
        else:
            unbroken = report.state is State.STREAMING and not arrival.after_gap
            self._enter(State.STREAMING if unbroken else State.WARMING_UP, now_s)

    def paused(self, pause: Pause, now_s: float) -> None:
        self._heard_since_s = self._heard_since_s or now_s
        if pause is Pause.INCOMPLETE:
            self._loss_s = now_s
            self.report.frames_lost += 1
            state = self.report.state
            self._enter(
                State.OFFLINE if now_s - self._heard_since_s > _ONLY_LOSSES_S else state, now_s
            )
        in_gap = self._model_fps and now_s - self._frame_s > GAP_PERIODS / self._model_fps + 1
        if in_gap and self.report.state is State.STREAMING:
            self._enter(State.WARMING_UP, now_s)

    def predicted(self, now_s: float, took_s: float) -> None:
        self._predictions.update(now_s)
        self._overrun = False
        self._fresh_until_s = now_s + FRESH_S + 2 * took_s + self._hop / (self._model_fps or 1)
        self.report.predictions += 1
        self.report.predictions_per_s = round(self._predictions.per_s, 2)
        if self.report.state is State.WARMING_UP:
            self._enter(State.STREAMING, now_s)

    def overran(self, now_s: float) -> None:
        self._overrun = True
        if self.report.state is not State.OFFLINE:
            self._enter(State.WARMING_UP, now_s)

    def lost(self, cause: str) -> None:
        report = self.report
        report.state, report.cause, report.last_error = State.OFFLINE, cause, cause
        report.fps = report.predictions_per_s = 0
        self._frames.reset()
        self._predictions.reset()
        self._heard_since_s = None

    def fresh(self, now_s: float) -> bool:
        """Whether results flow, which a healthy frame rate doesn't prove."""
        streaming = self.report.state is State.STREAMING
        return self._model_fps is None or (streaming and now_s < self._fresh_until_s)

    def _enter(self, state: State, now_s: float) -> None:
        report, cause = self.report, None
        if now_s - self._loss_s < _LOSS_REMEMBERED_S:
            cause = f"frames arrive incomplete: {NETWORK_HINT}"
        elif self._model_fps and 0 < report.fps < 0.75 * self._model_fps:
            cause = f"the camera is too slow for its model, which needs {self._model_fps:g} fps"
        elif self._overrun:
            cause = "the model can't keep up with the camera on this machine"
        report.state, report.cause, report.last_error = state, cause, cause or report.last_error
        if state is not State.STREAMING:
            report.predictions_per_s = 0
            self._predictions.reset()
