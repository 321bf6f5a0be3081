"""Dropping connections that stall, so that they cannot use up the process's files."""

import asyncio
import sys
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 10.0
_SLOWEST_BYTES_A_SECOND = 10_000
_MOST_CONNECTIONS = 4096


def most_connections() -> int:
    """Half of the files that the process may open. The rest are for the model, and for connections just accepted."""
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_CONNECTIONS if files == resource.RLIM_INFINITY else min(files // 2, _MOST_CONNECTIONS)


class Connection(H11Protocol):
    """Dropped if its client is too slow to send a request or to read a reply, or if a new one needs its place."""

    _timer: asyncio.TimerHandle | None = None
    _waiting_since = 0.0
    _drop_at = 0.0

    @property
    def waits_for_client(self) -> bool:
        """False while the server is at work on a whole request."""
        cycle = self.cycle
        return cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_waiting()
        if len(self.connections) > most_connections():
            self._make_room()

    def data_received(self, data: bytes) -> None:
        # Bytes earn time, so a slow upload goes on and a trickle does not.
        earned = self._drop_at + len(data) / _SLOWEST_BYTES_A_SECOND
        self._drop_at = min(earned, self.loop.time() + STALL_SECONDS)
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_waiting()

    def on_response_complete(self) -> None:
        self._start_waiting()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def drop(self) -> None:
        self.connections.discard(self)
        # `close` would wait for the client to read what is left.
        self.transport.abort()

    def _make_room(self) -> None:
        """Drop the connection that has kept the server waiting longest."""
        idle = [each for each in self.connections if isinstance(each, Connection) and each.waits_for_client]
        min(idle, key=lambda each: each._waiting_since).drop()

    def _start_waiting(self) -> None:
        self._stop_timer()
        unsent = self.transport.get_write_buffer_size()
        self._waiting_since = self.loop.time()
        self._drop_at = self._waiting_since + STALL_SECONDS + unsent / _SLOWEST_BYTES_A_SECOND
        self._timer = self.loop.call_at(self._drop_at, self._drop_if_stalled)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _drop_if_stalled(self) -> None:
        if not self.waits_for_client:
            return
        if self.loop.time() < self._drop_at:
            self._timer = self.loop.call_at(self._drop_at, self._drop_if_stalled)
        else:
            self.drop()
