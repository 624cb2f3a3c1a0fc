import asyncio
import socket

import pytest
import uvicorn

from radiofix.serving.http.connections import JoiningProtocol


def exchange(request, wanted):
    """What a real server sends until `wanted`. The path /stream sends its head and no more."""

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"5")]})
        while scope["path"] == "/stream" and (await receive())["type"] != "http.disconnect":
            pass
        await send({"type": "http.response.body", "body": b"hello"})

    async def run(listening):
        server = uvicorn.Server(uvicorn.Config(app, http=JoiningProtocol, lifespan="off", log_config=None))
        serving = asyncio.create_task(server.serve([listening]))
        reader, writer = await asyncio.open_connection(*listening.getsockname())
        writer.write(request)
        answer = await asyncio.wait_for(reader.readuntil(wanted), 30)
        writer.close()
        server.should_exit = True
        await serving
        return answer

    with socket.create_server(("127.0.0.1", 0)) as listening:
        return asyncio.run(run(listening))


@pytest.mark.parametrize(
    "sent",
    [b"HEAD / HTTP/1.1\r\n\r\n", b"HEAD / HTTP/1.1\r\nconnection: close\r\n\r\n", b"GET /stream HTTP/1.1\r\n\r\n"],
)
def test_a_head_that_no_body_follows_is_not_held_back(sent):
    assert exchange(sent, b"\r\n\r\n").startswith(b"HTTP/1.1 200 OK")


def test_replies_to_requests_that_were_sent_together_come_whole_and_in_order():
    answer = exchange(b"HEAD / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n", b"hello")
    first, second, body = answer.split(b"\r\n\r\n")
    assert first.startswith(b"HTTP/1.1 200 OK") and second.startswith(b"HTTP/1.1 200 OK")
    assert body == b"hello"
