"""The routes. Nothing here logs or stores what a request holds."""

import asyncio
import logging
import secrets
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException as StarletteHTTPException
from starlette.requests import ClientDisconnect

from rexgot import __version__
from rexgot.data.loading import Item
from rexgot.data.writing import json_line
from rexgot.errors import InputError, ModelError, RexgotError
from rexgot.export.columns import Export
from rexgot.inference.records import Record
from rexgot.lm.model import check_usable
from rexgot.server import bodies
from rexgot.server.workers import QueueFullError, Workers

BODY_BYTES = 2 << 20
_STATUSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The fields of `rexgot predict`: an object, or a list in the order asked."},
    413: {"description": "The body or the list is too large."},
    422: {"description": "A question is invalid, and none was answered."},
    503: {"description": "The queue is full, or the model cannot be used."},
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    """Turns a request into its answers. `question` and `options` are for a request that has none of its own."""

    workers: Workers
    export: Export
    question: str | None = None
    options: list[str] | None = None

    def read(self, body: bytes) -> tuple[list[Item], bool]:
        """The body's questions, and whether they came as a list."""
        sent = bodies.parse(body)
        if not isinstance(sent, list):
            return [bodies.read_item("the body", sent, self.question, self.options)], False
        if len(sent) > self.workers.capacity:
            raise HTTPException(413, f"a list may hold {self.workers.capacity} questions; split it")
        items = [bodies.read_item(f"item {index}", row, self.question, self.options) for index, row in enumerate(sent)]
        return items, True

    async def answer(self, request: Request) -> Any:
        items, listed = await run_in_threadpool(self.read, await request.body())
        records = await self._records(items, request)
        predictions = [self.export.prediction(item, record) for item, record in zip(items, records, strict=True)]
        answers = [self.export.fields(prediction) for prediction in predictions]
        return answers if listed else answers[0]

    async def _records(self, items: Sequence[Item], request: Request) -> list[Record]:
        futures = self.workers.submit([item.question for item in items if item.question])
        answers = asyncio.gather(*map(asyncio.wrap_future, futures))
        # Once the body is read, all that can arrive is word that the client has gone.
        gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answers, gone], return_when=asyncio.FIRST_COMPLETED)
            if not answers.done():
                raise HTTPException(408)
            return answers.result()
        finally:
            # Otherwise asyncio would log an error that nobody waited for.
            answers.add_done_callback(lambda done: done.cancelled() or done.exception())
            gone.cancel()
            for future in futures:
                future.cancel()


def create_app(service: Service, hosts: Sequence[str], token: str | None) -> FastAPI:
    """Build the app. `hosts` are the allowed values of the `Host` header. With a `token`, `/predict` asks for it."""
    app = FastAPIOffline(
        title="rexgot",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        max_body_size=BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    one = bodies.Asked.model_json_schema()
    schema = {"anyOf": [one, {"type": "array", "items": one}]}
    content = {"application/json": {"schema": schema, "example": {"dialogue": "My parcel is late."}}}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """200 while questions can be answered."""
        try:
            check_usable(service.workers.lm)
        except ModelError:
            raise HTTPException(503, "the model cannot be used") from None
        return {"status": "ok"}

    @app.post(
        "/predict",
        dependencies=[_requiring(token)] if token else [],
        responses=_STATUSES,
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )
    async def predict(request: Request) -> Response:
        """Answer one question, or a list of them."""
        # A web page may post other types to this machine without asking first.
        media_type = request.headers.get("content-type", "").partition(";")[0]
        if media_type.strip().lower() != "application/json":
            raise HTTPException(415, "send the header Content-Type: application/json")
        try:
            return Response(json_line(await service.answer(request)), media_type="application/json")
        except Exception as error:
            raise _as_http(error) from None

    return app


def _requiring(token: str) -> Any:
    async def check(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
            raise HTTPException(401, "send the header Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})

    return Depends(check)


def _as_http(error: Exception) -> Exception:
    if isinstance(error, StarletteHTTPException):
        return error
    if isinstance(error, ClientDisconnect):
        return HTTPException(408)
    if isinstance(error, QueueFullError):
        return HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
    if isinstance(error, RexgotError):
        return HTTPException(422 if isinstance(error, InputError) else 503, str(error))
    # Its message could quote a dialogue.
    _log.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
    return HTTPException(500, f"the program failed with {type(error).__name__}")
