"""Keeping out whoever does not know the server's address."""

import secrets
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Scope = MutableMapping[str, Any]
Application = Callable[[Scope, Any, Any], Awaitable[None]]

_REFUSAL = b"Use the whole address that `monai-cylindrical serve` printed. It changes at each start.\n"


def behind_secret(application: Application, secret: str) -> Application:
    """An ASGI application that answers only under `/SECRET/`. Clients can send no password, but any address."""

    async def guarded(scope: Scope, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await application(scope, receive, send)
        elif secrets.compare_digest(scope["path"].removeprefix("/").partition("/")[0].encode(), secret.encode()):
            await application({**scope, "root_path": f"/{secret}"}, receive, send)
        else:
            await send({"type": "http.response.start", "status": 403, "headers": [(b"content-type", b"text/plain")]})
            await send({"type": "http.response.body", "body": _REFUSAL})

    return guarded
