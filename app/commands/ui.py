"""Commands that open the workbench: ui and demo."""

from pathlib import Path

import click

from app.commands.shared import options, project_option

server_options = options(
    click.option("--port", type=click.IntRange(1, 65535), help="[default: the first free one from 8501]"),
    click.option("--browser/--no-browser", default=True, help="Open the workbench in a browser."),
)


@click.command()
@project_option
@server_options
@click.option("--host", default="127.0.0.1", help="The address to listen on. Any but loopback needs sign-in.")
@click.option("--sign-in", is_flag=True, help="Ask for links on loopback too, as behind a proxy or a tunnel.")
def ui(folder: Path, port: int | None, browser: bool, host: str, sign_in: bool) -> None:
    """Open the workbench."""
    from app.ui.launch import serve

    serve(folder, host, port, sign_in, browser)


COMMANDS = [ui]
