"""A steady time for each frame, from a camera's clock that may be missing or in unknown units."""


class FrameClock:
    """The camera's intervals, while its clock keeps pace with the host's. Else the host's."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None
        self._last = (0.0, 0.0)
        self._time_s = 0.0

    def update(self, camera_s: float, host_s: float) -> float:
        if self._first is None:
            self._first = (camera_s, host_s)
        else:
            camera_span_s, host_span_s = camera_s - self._first[0], host_s - self._first[1]
            keeps_pace = abs(camera_span_s - host_span_s) < 0.1 * host_span_s + 0.25
            camera_step_s, host_step_s = camera_s - self._last[0], host_s - self._last[1]
            self._time_s += camera_step_s if keeps_pace and camera_step_s > 0 else host_step_s
        self._last = (camera_s, host_s)
        return self._time_s
