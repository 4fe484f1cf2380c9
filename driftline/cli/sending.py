"""Send a command's request. Refuse or warn if a running daemon defines its targets differently."""

from collections.abc import Callable, Sequence

from driftline.cli.output import warn
from driftline.cli.target_options import Chosen
from driftline.schemas.errors import Refusal
from driftline.service import client
from driftline.service.requests import Adopt, Apply, Baseline, Message, Reply

_RELOAD = "reload it with SIGHUP, or `systemctl reload driftline`"


def send(chosen: Chosen, message: Message, progress: Callable[[int], None] | None = None) -> Reply:
    if chosen.narrowed:
        # Stored under such a definition, open drift would end as unmanaged, and lose its age and its acknowledgement.
        raise Refusal(
            f"the history of {', '.join(chosen.narrowed)} is kept under its own config, which --ignore does not "
            "change, so nothing was done. To compare once, use `check`. For a lasting change, edit the config"
        )

    def on_difference(names: Sequence[str]) -> None:
        listed = ", ".join(names)
        if chosen.has_flags:
            raise Refusal(
                f"the daemon watches {listed} under its own config, which flags do not change, so nothing was done. "
                f"To compare once with these flags, use `check`. For a lasting change, edit the config and {_RELOAD}"
            )
        if isinstance(message, Apply | Adopt | Baseline):
            raise Refusal(f"the daemon has another definition of {listed}, so nothing was done: {_RELOAD}")
        warn(f"the daemon has another definition of {listed}, and uses that until you {_RELOAD}")

    return client.call(chosen.state, message, chosen.definitions, progress, on_difference)
