"""The types of bare ASGI, for the code that runs outside a framework."""

from collections.abc import Awaitable, Callable
from typing import Any

Message = Any  # also a scope: a dictionary whose keys depend on its `type`
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
