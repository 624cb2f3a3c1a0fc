"""The anchors' places."""

from litestar.params import FromPath, JSONBody

from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import ADMINS, READERS, Route
from radiofix.store.surveys.anchor_positions import place_anchors, unplace_anchors
from radiofix.store.surveys.ladder import anchors_overview
from radiofix.types.anchors import AnchorsReply, AnchorsRequest


async def anchors(request: ApiRequest) -> AnchorsReply:
    """The anchors' places, those that the signals contradict or that have none, and the step that would help most."""
    return await request.on_site(anchors_overview)


async def add_anchors(request: ApiRequest, data: JSONBody[AnchorsRequest]) -> AnchorsReply:
    """Place or move anchors."""
    await request.worker.write(place_anchors, request.site.name, data.anchors)
    return await anchors(request)


async def delete_anchor(request: ApiRequest, anchor: FromPath[str]) -> AnchorsReply:
    """Forget an anchor's place."""
    await request.worker.write(unplace_anchors, request.site.name, [anchor])
    return await anchors(request)


ROUTES = [
    Route("GET", "anchors", READERS, anchors),
    Route("POST", "anchors", ADMINS, add_anchors),
    Route("DELETE", "anchors/{anchor}", ADMINS, delete_anchor),
]
