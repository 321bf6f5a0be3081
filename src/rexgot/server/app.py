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
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException as StarletteHTTPException
from starlette.requests import ClientDisconnect

from rexgot import __version__
from rexgot.data.loading import Item
from rexgot.data.writing import json_line
from rexgot.errors import BudgetError, InputError, RexgotError
from rexgot.export.columns import Export
from rexgot.inference.records import Record
from rexgot.lm.callers import CallerLeftError
from rexgot.server import bodies, replies
from rexgot.server.workers import QueueFullError, Workers

BODY_BYTES = 2 << 20
_REFUSALS = {
    413: "The body or the list is too large.",
    422: "A question is invalid, and none was answered.",
    503: "The queue is full, the budget is spent, the model cannot be used, or the server is stopping.",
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

    def write(self, items: Sequence[Item], records: Sequence[Record], listed: bool) -> str:
        predictions = [self.export.prediction(item, record) for item, record in zip(items, records, strict=True)]
        answers: Any = [replies.reply_for(prediction, self.export) for prediction in predictions]
        return json_line(answers if listed else answers[0])

    async def answer(self, request: Request) -> str:
        """Reading and writing a long list take a while, so they keep off the event loop."""
        items, listed = await run_in_threadpool(self.read, await request.body())
        records = await self._records(items, request)
        return await run_in_threadpool(self.write, items, records, listed)

    async def _records(self, items: Sequence[Item], request: Request) -> list[Record]:
        order = self.workers.submit([item.question for item in items if item.question])
        # Once the body is read, all that can arrive is word that the client has gone.
        gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        gone.add_done_callback(lambda _: self.workers.abandon(order, CallerLeftError()))
        try:
            return await asyncio.wrap_future(order.answered)
        finally:
            gone.cancel()


def create_app(service: Service, hosts: Sequence[str], token: str | None) -> FastAPI:
    """Build the app. `hosts` are the allowed values of the `Host` header.

    With a `token`, `/predict` and `/tags` ask for it, and the open pages show neither the question nor the tags.
    """
    shown_question = None if token else service.question
    shown_options = [] if token else service.options or []
    app = FastAPIOffline(
        title="rexgot",
        version=__version__,
        description=replies.introduction(shown_question, shown_options),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        max_body_size=BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    guards = [_requiring(token)] if token else []

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        # Relative, so that it also works under a proxy's prefix.
        return RedirectResponse("docs")

    @app.post(
        "/predict",
        dependencies=guards,
        responses=_responses(replies.answer_model(service.export, shown_options)),
        openapi_extra={"requestBody": _request_body()},
    )
    async def predict(request: Request) -> Response:
        """Answer one question, or a list of them."""
        _check_form(request)
        try:
            return Response(await service.answer(request), media_type="application/json")
        except Exception as error:
            raise _as_http(error) from None

    @app.get("/tags", dependencies=guards)
    async def tags() -> list[replies.Tag]:
        """The server's own options, in the order of an answer's `probabilities`."""
        return [replies.Tag.of(option) for option in service.options or ()]

    @app.get("/health", responses={503: {"model": replies.Refusal, "description": "No question can be answered."}})
    async def health() -> dict[str, str]:
        """200 while questions can be answered."""
        try:
            # Its own threads, so that asking a silent API holds up no request.
            await asyncio.to_thread(service.workers.check_health)
        except RexgotError as error:
            # This route is open, and the error may name the model's address.
            cause = "the budget is spent" if isinstance(error, BudgetError) else "the model cannot be used"
            raise HTTPException(503, cause) from None
        return {"status": "ok"}

    return app


def _request_body() -> dict[str, Any]:
    one = bodies.Asked.model_json_schema()
    schema = {"anyOf": [one, {"type": "array", "items": one}]}
    content = {"application/json": {"schema": schema, "example": {"dialogue": "My parcel is late."}}}
    return {"required": True, "content": content}


def _responses(answer: Any) -> dict[int | str, dict[str, Any]]:
    responses: dict[int | str, dict[str, Any]] = {
        200: {"model": answer | list[answer], "description": "An answer, or a list of them in the order asked."}
    }
    for status, cause in _REFUSALS.items():
        responses[status] = {"model": replies.Refusal, "description": cause}
    return responses


def _check_form(request: Request) -> None:
    # A web page may post other types to this machine without asking first.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "send the header Content-Type: application/json")
    if request.query_params:
        raise HTTPException(422, "/predict takes nothing after a `?`; settings are flags of `rexgot serve`")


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
    if isinstance(error, ClientDisconnect | CallerLeftError):
        return HTTPException(408)
    if isinstance(error, QueueFullError):
        return HTTPException(503, str(error), {"Retry-After": "1"})
    if isinstance(error, BudgetError):
        # What follows the semicolon is advice for a run.
        return HTTPException(503, f"{str(error).partition(';')[0]}; start the server again")
    if isinstance(error, RexgotError):
        return HTTPException(422 if isinstance(error, InputError) else 503, str(error))
    # Its message could quote a dialogue.
    _log.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
    return HTTPException(500, f"the program failed with {type(error).__name__}")
