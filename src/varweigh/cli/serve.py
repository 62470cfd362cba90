"""varweigh serve"""

import secrets
import socket
from pathlib import Path
from typing import Annotated

import typer
lazy import uvicorn

from varweigh.cli.console import print_message, print_warning
from varweigh.cli.option_groups import Exclude, expand_option_groups
from varweigh.cli.options import (
    SourceFlags,
)
from varweigh.errors import ConfigError
lazy from varweigh.web import Settings, create_app
lazy from varweigh.web.security import is_loopback


@expand_option_groups
def run_server(
    *,
    sources: Annotated[SourceFlags, Exclude("refresh", "consent", "personal")],
    rules: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Also offer this rule set.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 selects a free port.")
    ] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="VARWEIGH_TOKEN",
            metavar="TEXT",
            help="The access token. If one is required, the default is a new random token.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that clients use for the server."),
    ] = None,
    runs: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help="Stores the results.  [default: user data directory]"
        ),
    ] = None,
) -> None:
    """Start the web interface and the HTTP API.

    \b
    varweigh serve --example
    varweigh serve --config lab.toml --rules lab.rules --port 8080
    """
    is_shared = bool(allow_host) or not is_loopback(host)
    new_token = secrets.token_urlsafe(24) if is_shared and not token else None
    settings = Settings(
        mediator=sources.build_options().to_keywords(),
        rule_files=rules or (),
        token=token or new_token,
        hosts=[*(allow_host or ()), host, socket.gethostname()] if is_shared else (),
        runs=runs or Settings().runs,
    )
    app = create_app(settings)
    print_warning(*app.state.service.sources.warnings)
    with _create_listener(host, port) as listener:
        display_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url_host = f"[{display_host}]" if ":" in display_host else display_host
        address = f"http://{url_host}:{listener.getsockname()[1]}/"
        print_message(f"varweigh is at {address}" + (f"?token={new_token}" if new_token else ""))
        print_message(f"Results are kept in {settings.runs}. Ctrl+C stops the server.")
        # No access log: URLs contain variants, result ids and the token.
        server_config = uvicorn.Config(
            app, log_level="warning", access_log=False, timeout_graceful_shutdown=3
        )
        uvicorn.Server(server_config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {(error.strerror or '').partition(' (')[0]}. "
            "Choose another with --port or --host."
        ) from None
    # Connections inherit TCP_NODELAY. Without it, each keep-alive response is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
