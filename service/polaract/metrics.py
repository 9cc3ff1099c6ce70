"""Prometheus series. Their labels come from the configuration and bundles, never from requests."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from polaract.live.messages import Message, Prediction, State
from polaract.live.service import Service

_LATENCY_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_COUNTS = {
    "frames": "Frames that arrived whole",
    "frames_lost": "Frames that arrived incomplete",
    "gaps": "Times that frames stayed away for more than three model periods",
    "restarts": "Times that the camera's worker was started again",
    "windows_skipped": "Predictions that were due, but that the model was too slow for",
}
_GAUGES = {
    "fps": ("camera_fps", "Frames that arrive in a second"),
    "saturated": ("camera_saturated_ratio", "The share of pixels at the top of the range"),
}


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = registry = CollectorRegistry()
        self.predictions = Counter(
            "polaract_predictions",
            "Live predictions",
            ["camera", "model", "label"],
            registry=registry,
        )
        self.latency = Histogram(
            "polaract_latency_seconds",
            "From a window's newest frame to its prediction",
            ["camera"],
            buckets=_LATENCY_BUCKETS_S,
            registry=registry,
        )
        self.clips = Counter("polaract_clips", "Posted clips", ["outcome"], registry=registry)
        self.clients = Gauge("polaract_clients", "Open WebSockets", registry=registry)
        self.missed = Counter(
            "polaract_messages_missed", "Messages that a client was too slow for", registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)
        service.listeners.append(self._observe)
        for id, camera in service.config.cameras.items():
            for label in service.models[camera.model].card.labels if camera.model else []:
                self.predictions.labels(id, camera.model, label)

    def collect(self) -> Iterator[Metric]:
        reports = [camera.report() for camera in self._service.cameras.values()]
        for field, text in _COUNTS.items():
            counter = CounterMetricFamily(f"polaract_{field}", text, labels=["camera"])
            for report in reports:
                counter.add_metric([report.id], getattr(report, field))
            yield counter
        for field, (name, text) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"polaract_{name}", text, labels=["camera"])
            for report in reports:
                if (value := getattr(report, field)) is not None:
                    gauge.add_metric([report.id], value)
            yield gauge
        states = GaugeMetricFamily(
            "polaract_camera_state", "1 for the camera's present state", labels=["camera", "state"]
        )
        for report in reports:
            for state in State:
                states.add_metric([report.id, state], report.state is state)
        yield states
        models = GaugeMetricFamily(
            "polaract_model_info", "Loaded models", labels=["model", "kind", "device"]
        )
        for name, model in self._service.models.items():
            models.add_metric([name, model.card.kind, model.device], 1)
        yield models

    def _observe(self, message: Message) -> None:
        if isinstance(message, Prediction):
            self.predictions.labels(message.camera, message.model, message.label).inc()
            self.latency.labels(message.camera).observe(message.latency_ms / 1000)
