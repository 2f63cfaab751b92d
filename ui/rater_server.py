"""The server that invited raters reach. It has a port of its own, and none of the dashboard's routes.

So whatever exposes a link, be it an address, a tunnel or a proxy, exposes nothing else, and no route that Gradio has or
gains needs to be guarded against a rater.
"""

import base64
import ipaddress
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from evenhand.api import BadInput, Evenhand, hosting, plain_cause

_PORTS_TRIED = 100
_PAGE_FOR_A_MESSAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>No such link</title>'
    '<p style="margin: 2em; font-family: system-ui, sans-serif">{}</p></html>'
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself has the rest, since a packet needs it too
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def rater_app(evenhand: Evenhand) -> Starlette:
    """Every route looks up its link's token first, and can reach only the deck that this gives."""

    def route(method: str, path: str, respond: Callable[[hosting.Deck, Request], Response]) -> Route:
        def endpoint(request: Request) -> Response:
            try:
                deck = hosting.deck_of_link(evenhand, request.path_params["token"])
                response = respond(deck, request) if deck else _nothing(request)
            except hosting.StaleCard as error:
                response = PlainTextResponse(str(error), 409)
            except Exception as error:
                if not plain_cause(error):
                    raise
                # The cause is for the owner, and could name a file or a study.
                response = PlainTextResponse("The server cannot do this now. Try again later.", 503)
            response.headers.update(_HEADERS)
            return response

        return Route("/rate/{token}" + path, endpoint, methods=[method])

    routes = [
        route("GET", "", lambda deck, _: HTMLResponse(deck.page())),
        route("GET", "/{place:int}", _picture),
        route("PUT", "/{place:int}", _answer),
        route("DELETE", "/{place:int}", _undo),
    ]
    return Starlette(routes=routes, exception_handlers={404: _nothing, 405: _nothing})


def _nothing(request: Request, error: Exception | None = None) -> Response:
    text = "This link does not work, or not any more. Ask whoever invited you for a new one."
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(_PAGE_FOR_A_MESSAGE.format(text), 404)
    return PlainTextResponse(text, 404)


def _picture(deck: hosting.Deck, request: Request) -> Response:
    content = base64.b64decode(deck.picture(request.path_params["place"]).partition(",")[2])
    return Response(content, media_type="image/jpeg") if content else Response(status_code=410)


def _answer(deck: hosting.Deck, request: Request) -> Response:
    deck.answer(request.path_params["place"], request.query_params.get("answer", ""))
    return Response(status_code=204)


def _undo(deck: hosting.Deck, request: Request) -> Response:
    deck.undo(request.path_params["place"])
    return Response(status_code=204)


def serve_raters(evenhand: Evenhand, host: str, port: int | None) -> str | None:
    """Serve links in the background, and return what they begin with. None if another process serves them already."""
    if not (claim := hosting.claim_links(evenhand)):
        return None
    listener = _listen(host.strip("[]"), port)
    # With no log of requests, since each has a token in its path.
    server = uvicorn.Server(uvicorn.Config(rater_app(evenhand), log_config=None, access_log=False, server_header=False))

    def serve() -> None:
        with claim:
            server.run([listener])

    threading.Thread(target=serve, daemon=True).start()
    return hosting.announce_links(evenhand, f"http://{_name_of(host.strip('[]'))}:{listener.getsockname()[1]}")


def _listen(host: str, port: int | None) -> socket.socket:
    """On the given port, or else on the first free one from the usual."""
    for each in [port] if port else range(hosting.RATER_PORT, hosting.RATER_PORT + _PORTS_TRIED):
        with suppress(OSError):
            return socket.create_server((host, each), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    where = f"{host}, port {port}" if port else host
    raise BadInput(f"Could not listen for raters on {where}. Choose another --rater-host or --rater-port.")


def _name_of(host: str) -> str:
    """How another device names this host. For a wildcard, that is this computer's first address on a network."""
    if host not in ("0.0.0.0", "::"):
        return f"[{host}]" if ":" in host else host
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    addresses = (
        ipaddress.ip_address(each.address)
        for name, found in psutil.net_if_addrs().items()
        for each in found
        if name in up and each.family == family
    )
    reachable = (address for address in addresses if not address.is_loopback and not address.is_link_local)
    return _name_of(str(next(reachable, "localhost")))
