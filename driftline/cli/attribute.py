"""`driftline attribute`: the attribution helper, as a service of its own."""

import click

from driftline.cli.options import PATH
from driftline.collector.attribution.helper import listen, serve
from driftline.schemas.config import DEFAULT_HELPER_SOCKET


@click.command()
@click.option(
    "--socket", "address", type=PATH, default=DEFAULT_HELPER_SOCKET, show_default=True, help="The Unix socket."
)
def attribute(address: str) -> None:
    """Run the helper that tells an unprivileged daemon who wrote each file.

    The helper needs CAP_SYS_ADMIN, so that the daemon does not. It serves only root, its own user and
    the socket's owner.
    """
    with listen(address) as listener:
        serve(listener)
