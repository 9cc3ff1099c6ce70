"""Routes that show a stored clip a few pictures at a time, so that any length plays and scrubs."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Annotated, Any, TypeAlias, TypeVar

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field

from polaract.clips.preview import PLAYER_BOX, picture_at, pictures
from polaract.clips.reader import Clip
from polaract.errors import ClipError
from polaract.files import Stamp, stamp
from polaract.polarization.reduce import Size
from polaract.polarization.views import View

T = TypeVar("T")
FindClip: TypeAlias = Callable[[], Clip]

THUMBNAIL_BOX = Size(240, 200)
TimeQuery = Annotated[float, Query(ge=0, le=1e6, description="From the clip's first frame")]

# On Linux `nice` lowers just these threads' priority, so that cameras come first.
_decoders = ThreadPoolExecutor(4, "playback", os.nice, (5,))


class Pictures(BaseModel):
    times_s: list[float]
    jpegs: list[str] = Field(description="In Base64")


def add_playback_routes(router: APIRouter, finder: Callable[..., Awaitable[FindClip]]) -> None:
    """`finder` takes the path's `id`, and returns a function that finds the clip."""
    found: Any = Depends(finder)

    @router.get(
        "/{id}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
    )
    async def picture(
        time_s: TimeQuery = 0,
        view: View = View.INTENSITY,
        small: bool = False,
        find: FindClip = found,
    ) -> Response:
        """The frame at that time, as a JPEG."""

        def draw(clip: Clip) -> bytes:
            if small:
                return _thumbnail(clip, stamp(clip.path), time_s, view)
            return picture_at(clip, time_s, view, PLAYER_BOX)

        return Response(await _decoded(find, draw), media_type="image/jpeg")

    @router.get("/{id}/frames")
    async def frames(
        start_s: TimeQuery = 0,
        seconds: Annotated[float, Query(gt=0, le=10)] = 2,
        view: View = View.INTENSITY,
        find: FindClip = found,
    ) -> Pictures:
        """The frames of a few seconds, as JPEGs."""
        end_s = start_s + seconds
        shown = await _decoded(find, lambda clip: list(pictures(clip, start_s, end_s, view)))
        jpegs = [base64.b64encode(jpeg).decode() for _, jpeg in shown]
        return Pictures(times_s=[time_s for time_s, _ in shown], jpegs=jpegs)


async def _decoded(find: FindClip, work: Callable[[Clip], T]) -> T:
    def wherever_it_is() -> T:
        clip = find()
        try:
            return work(clip)
        except (ClipError, FileNotFoundError):
            if clip.path.exists():
                raise
        return work(find())  # An event's clip moves when the event is confirmed.

    return await asyncio.wrap_future(_decoders.submit(wherever_it_is))


@lru_cache(maxsize=1024)
def _thumbnail(clip: Clip, _stamp: Stamp, time_s: float, view: View) -> bytes:
    return picture_at(clip, time_s, view, THUMBNAIL_BOX)
