"""Where the server listens, and who may call it there."""

import asyncio
import gc
import os
import socket
import sys
from typing import Self

import uvicorn

from rexgot.errors import InputError
from rexgot.lm.config import is_loopback
from rexgot.server.app import Service, create_app
from rexgot.server.connections import Connection
from rexgot.server.workers import Workers

TOKEN_VARIABLE = "REXGOT_TOKEN"
SHUTDOWN_SECONDS = 10.0
_SECONDS_TO_SAY_SO = 1.0
# asyncio accepts a whole backlog in one go, before any idle connection can be dropped to make room.
_ACCEPTED_AT_ONCE = 8
_BACKLOG = 2048
# After each of its many small operations, the model waits this long for a thread that is busy in Python.
_THREAD_SWITCH_SECONDS = 0.0005


class _Server(uvicorn.Server):
    """Tells the requests that outlast a shutdown so, where uvicorn would cancel them."""

    def __init__(self, config: uvicorn.Config, workers: Workers) -> None:
        super().__init__(config)
        self._workers = workers

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for each in sockets or ():
            each.listen(_BACKLOG)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(SHUTDOWN_SECONDS, self._workers.close)
        loop.call_later(SHUTDOWN_SECONDS + _SECONDS_TO_SAY_SO, self._drop_connections)
        await super().shutdown(sockets)
        if self.force_exit:
            # A second Ctrl-C cut the wait short.
            self._workers.close()
            await asyncio.sleep(_SECONDS_TO_SAY_SO)

    def _drop_connections(self) -> None:
        for connection in list(self.server_state.connections):
            if isinstance(connection, Connection):
                connection.drop()


class Listener:
    """An open port, taken before the model loads. Port 0 is any free one."""

    def __init__(self, host: str, port: int) -> None:
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
        if not is_loopback(host) and not self._token:
            raise InputError(
                f"--host {host} is open to other machines; set {TOKEN_VARIABLE} to a secret that they send"
            )
        is_ipv6 = ":" in host
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        name = f"[{host}]" if is_ipv6 else host
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        except OSError as error:
            raise InputError(f"cannot listen on {name}:{port} ({error.strerror}); change --host or --port") from None
        # Otherwise a reply's body waits some 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        # A web page can reach loopback under a name of its own.
        self._hosts = [name, "localhost", "127.0.0.1", "[::1]"] if is_loopback(host) else ["*"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def serve(self, service: Service) -> None:
        """Answer until Ctrl-C or SIGTERM, finish the requests in hand, and then raise that signal again."""
        config = uvicorn.Config(
            create_app(service, self._hosts, self._token),
            http=Connection,
            ws="none",
            lifespan="off",
            backlog=_ACCEPTED_AT_ONCE,
            log_level="error",
            access_log=False,
            server_header=False,
        )
        usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        # Every request would wait while the collector walked the libraries' millions of objects.
        gc.freeze()
        try:
            _Server(config, service.workers).run([self._socket])
        finally:
            sys.setswitchinterval(usual_interval)
