"""DSPy's HTTP transport, with what its clients lack: a merged `extra_body`, and every shape of error body."""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from dspy._vendor.lm15.transports import StdlibTransport, TransportRequest, TransportResponse
from dspy.lm15 import ConfigurationError

from rexgot.threads import renew_after_fork

_LISTING_SECONDS = 10.0
# Not `input`, under which a validation error repeats the request.
_MESSAGE_KEYS = ("loc", "error", "errors", "message", "msg", "detail", "violations", "quotaId", "details")


class Transport(StdlibTransport):
    """Hands DSPy each error as `{"error": {"message": ...}}`, with any wait in `Retry-After`."""

    def __init__(self, timeout: float, extra_body: dict[str, Any]) -> None:
        self._timeout = timeout
        self._extra_body = extra_body
        self.renew()
        renew_after_fork(self)

    def renew(self) -> None:
        """Start with no connection. Two processes that shared one would read each other's replies."""
        super().__init__(read_timeout=self._timeout, write_timeout=self._timeout, pool_timeout=self._timeout)

    def stream(self, request: TransportRequest) -> TransportResponse:
        if request.method == "GET":
            request = replace(request, read_timeout=_LISTING_SECONDS)
        elif self._extra_body:
            request = replace(request, body=json.dumps(_merged(json.loads(request.body), self._extra_body)).encode())
        response = super().stream(request)
        if response.status < 300:
            return response
        with response:
            if response.status < 400:
                # Following it would hand the key and the dialogues to an address that the user did not name.
                raise ConfigurationError(f"api_base redirects to {_destination(request, response)}")
            error = _error_of(response.read().decode(errors="replace"))
        return TransportResponse(
            status=response.status,
            reason=response.reason,
            headers=[*response.headers, *(("Retry-After", wait) for wait in _waits(error))],
            http_version=response.http_version,
            chunks=iter([json.dumps({"error": error}).encode()]),
            release=lambda _: None,
        )


def _destination(request: TransportRequest, response: TransportResponse) -> str:
    """Where a redirect leads, without any credentials or query."""
    location = next((value for name, value in response.headers if name.lower() == "location"), "")
    address = urlsplit(urljoin(request.url, location))
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"


def _merged(body: Any, extra: Any) -> Any:
    if not (isinstance(body, dict) and isinstance(extra, dict)):
        return extra
    return body | {key: _merged(body.get(key), value) for key, value in extra.items()}


def _error_of(text: str) -> dict[str, Any]:
    """The error's own fields, with all that the body says of it as `message`."""
    try:
        body = json.loads(text)
    except ValueError:
        return {"message": text.strip()[:500]}
    first = body[0] if isinstance(body, list) and body else body
    fields = first if isinstance(first, dict) else {}
    fields = fields["error"] if isinstance(fields.get("error"), dict) else fields
    return fields | {"message": _message(body)}


def _message(value: Any) -> str:
    if isinstance(value, dict):
        value = [value.get(key) for key in _MESSAGE_KEYS]
    if isinstance(value, list):
        return ": ".join(dict.fromkeys(filter(None, map(_message, value))))
    return value if isinstance(value, str) else ""


def _waits(error: dict[str, Any]) -> list[str]:
    """Google gives its wait in a `RetryInfo` among the details, such as `45s`."""
    details = error["details"] if isinstance(error.get("details"), list) else []
    return [str(each["retryDelay"]).rstrip("s") for each in details if isinstance(each, dict) and "retryDelay" in each]
