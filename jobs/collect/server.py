"""`rungway collect serve` and `rungway collect demo`."""

import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from ...cluster.errors import InputError
from .demo import DemoPages, demo_study
from .folder import served_study
from .guards import MOST_BYTES, Guards
from .participant_pages import ParticipantPages
from .protocol import read_protocol
from .researcher_pages import ResearcherPages

HOST = "127.0.0.1"
PORT = 8000
STATIC = Path(__file__).with_name("static")
SHUTDOWN_SECONDS = 3
KEEP_ALIVE_SECONDS = 75  # longer than most answers take, so that few need a new connection


def serve_collection(
    config: str | Path,
    out: str | Path,
    *,
    host: str = HOST,
    port: int = PORT,
    key: str | Path | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """Serve a flip test until interrupted, keeping its answers in `out`. `say` is given the links and the token.

    `key` is the file of the study's secrets, by default `out` with .key added. Port 0 takes any that is free.
    """
    protocol = read_protocol(Path(config))
    if "://" in str(out):
        raise InputError(f"{out}: a study is kept in a folder on this machine; choose another --out")
    folder = Path(out).resolve()
    key_file = Path(key or f"{folder}.key")
    with _listening(host, port) as listener, served_study(Path(config), protocol, Path(out), key_file) as study:
        researcher = ResearcherPages(study, folder)
        address = _address(host, listener)
        say(f"Participants join at {address}/?{protocol.id_parameter}=THEIR_ID")
        say(f"The researcher's page is {address}/researcher")
        say(f"Token: {study.keys.token}")
        say(f"The token and the key to the ids are in {key_file}. Back it up, and keep it apart from the data.")
        for caution in protocol.cautions:
            say(caution)
        _run(_app(ParticipantPages(study), researcher), listener)


def serve_demo(*, host: str = HOST, port: int = PORT, say: Callable[[str], None] = print) -> None:
    """Serve a 12-item try-out of the flip test until interrupted. It stores nothing."""
    with _listening(host, port) as listener:
        app = _app(DemoPages(demo_study()), None)
        say(f"Open {_address(host, listener)}/ in a browser. Nothing is stored, and Ctrl-C ends the demo.")
        _run(app, listener)


def _app(pages: ParticipantPages, researcher: ResearcherPages | None) -> Starlette:
    def who(request: Request) -> str | None:
        if participant := pages.participant(request):
            return participant["pseudonym"]
        return "researcher" if researcher and researcher.is_signed_in(request) else None

    routes = [*pages.routes(), *(researcher.routes() if researcher else ())]
    return Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=STATIC))],
        middleware=[Middleware(Guards, who=who)],
        exception_handlers={ClientDisconnect: lambda _request, _error: Response(status_code=400)},
        max_body_size=MOST_BYTES,
    )


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}; choose another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # else each reply waits 40 ms for its body
    return listener


def _address(host: str, listener: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _run(app: Starlette, listener: socket.socket) -> None:
    """An access log would hold addresses and ids. Of uvicorn's parsers, h11 limits the size of the headers."""
    settings = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="off",
        access_log=False,
        log_level="error",
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    uvicorn.Server(settings).run([listener])
