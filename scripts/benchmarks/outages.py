"""A relay on loopback in front of the test S3 server, which can be cut."""

import selectors
import socket
import socketserver
import threading
from contextlib import suppress
from typing import Self


class Relay(socketserver.ThreadingTCPServer):
    """While `down` is set it drops every connection, in mid-request too."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.down, self._port = threading.Event(), port
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self._port)) as server,
            selectors.DefaultSelector() as readable,
        ):
            readable.register(request, selectors.EVENT_READ, (request, server))
            readable.register(server, selectors.EVENT_READ, (server, request))
            while not self.down.is_set():
                for key, _ in readable.select(0.2):
                    source, sink = key.data
                    if not (data := source.recv(2**16)):
                        return
                    sink.sendall(data)
