"""Where the server listens, and who may call it there."""

import os
import socket
from contextlib import suppress
from typing import Self

import uvicorn

from rexgot.errors import InputError
from rexgot.lm.config import is_loopback
from rexgot.server.app import Service, create_app

TOKEN_VARIABLE = "REXGOT_TOKEN"
_SHUTDOWN_SECONDS = 10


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
            self._socket = socket.create_server((host, port), family=family)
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
        """Answer until Ctrl-C or SIGTERM, and then finish the requests in hand."""
        app = create_app(service, self._hosts, self._token)
        config = uvicorn.Config(
            app, log_level="error", access_log=False, server_header=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
        )
        # uvicorn raises the signal again once it has stopped.
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([self._socket])
