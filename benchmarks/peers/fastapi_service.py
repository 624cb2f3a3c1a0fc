"""FastAPI with orjson, and with no validation, tokens or metrics. The model runs on the event loop, or on a thread."""

import asyncio

import orjson
from fastapi import FastAPI, Request, Response
from graph import Graph, positions

app, graph = FastAPI(), Graph()


@app.post("/inline")
async def inline(request: Request) -> Response:
    xyz_m = graph.run(graph.encode(orjson.loads(await request.body())["tracks"]))
    return Response(orjson.dumps(positions(xyz_m)), media_type="application/json")


@app.post("/threaded")
async def threaded(request: Request) -> Response:
    xyz_m = await asyncio.to_thread(graph.run, graph.encode(orjson.loads(await request.body())["tracks"]))
    return Response(orjson.dumps(positions(xyz_m)), media_type="application/json")
