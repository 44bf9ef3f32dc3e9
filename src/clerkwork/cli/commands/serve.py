"""`clerkwork serve`."""

import gc
from contextlib import nullcontext
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from clerkwork.cli.app import HERE, Dir, Journal, Model, command
from clerkwork.cli.terminal import say, warn
from clerkwork.cli.working import working
from clerkwork.folder.channels import load_channels
from clerkwork.serve.app import TOKEN_VARIABLE, GeneratedToken, configured_token, create_app
from clerkwork.serve.http import server
from clerkwork.serve.http.signin import sign_in_link


@command()
async def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that the server answers to.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A site whose pages may call it.")
    ] = None,
    cert: Annotated[Path | None, typer.Option(metavar="PEM", help="For HTTPS.")] = None,
    key: Annotated[Path | None, typer.Option(metavar="PEM", help="The certificate's key.")] = None,
    rate_limit: Annotated[
        float, typer.Option(min=0, help="Requests a second from one caller. 0 is no limit.")
    ] = 50,
    guests: Annotated[bool, typer.Option(help="Let anyone chat, without signing in.")] = False,
    folder: Dir = HERE,
    journal: Journal = None,
    model: Model = None,
) -> None:
    """Start a worker, the HTTP API and the web console."""
    with server.listen(host, port) as listener:
        url = server.url_of(listener, secure=cert is not None)
        if not cert and not ip_address(listener.getsockname()[0]).is_loopback:
            warn("Tokens will cross the network unencrypted. Use --cert and --key, or a TLS proxy.")
        async with working(folder, journal, model=model, worker=True) as (clerk, loaded):
            channels = load_channels(loaded, clerk)
            token = configured_token() or GeneratedToken.new()
            app = create_app(
                clerk,
                token=token,
                channels=channels,
                hosts=[host, *(allow_host or ())],
                origins=allow_origin or (),
                rate_limit=rate_limit,
                guests=guests,
            )
            app.state.pages.compile_all()
            # What has been loaded stays, so no collection during a request need look at it.
            gc.freeze()
            greeting = (
                f"Clerkwork is serving. Sign in at {sign_in_link(url, token)}"
                if isinstance(token, GeneratedToken)
                else f"Clerkwork is serving at {url} for holders of {TOKEN_VARIABLE}."
            )
            async with channels or nullcontext():
                await server.serve(
                    app,
                    listener,
                    on_start=lambda: say(greeting),
                    on_stop=app.state.service.waits.end,
                    certificate=cert,
                    private_key=key,
                )
                warn("Finishing the calls in flight.")
