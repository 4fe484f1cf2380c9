"""`driftline attribute`: the attribution helper, as a service of its own."""

import click

from driftline.cli.options import PATH
from driftline.collector.attribution.helper import listen, serve
from driftline.schemas.config import DEFAULT_HELPER_SOCKET


@click.command()
@click.option(
    "--socket", "address", type=PATH, default=DEFAULT_HELPER_SOCKET, show_default=True, help="Where to listen."
)
def attribute(address: str) -> None:
    """Tell a daemon without CAP_SYS_ADMIN who changes its trees.

    This needs that capability. It serves only root, its own user and the socket's owner.
    """
    with listen(address) as listener:
        serve(listener)
