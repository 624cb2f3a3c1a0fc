"""FIND3's protocol under /find3/TOKEN/, since its clients send no header. It translates to the API's own calls."""

from litestar import Router

from radiofix.serving.integrations.find3 import access, intake, positions, training

router = Router(
    "/find3/{token:str}",
    route_handlers=[*intake.HANDLERS, *positions.HANDLERS, *training.HANDLERS],
    guards=[access.guard],
    exception_handlers={Exception: access.failure},
    opt={"route_name": "find3"},
)
