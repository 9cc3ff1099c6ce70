"""Opening a file or a stream with PyAV."""

import warnings
from typing import Any

import av
from av.container import InputContainer

# Before version 19, a tag that isn't UTF-8 would refuse the whole video. Since then it can't.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:2] == "18" else {}
# A plain stream is given the options for TLS too, since it may redirect to a secure one.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)


def open_container(source: Any, demuxer: str | None, **settings: Any) -> InputContainer:
    container: InputContainer = av.open(source, "r", format=demuxer, **settings, **_ANY_TAGS)
    return container
