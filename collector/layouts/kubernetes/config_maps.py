"""Keep the texts of a ConfigMap's values, so that they are compared as the files that they become."""

from driftline.collector.secrets.names import is_secret_file
from driftline.collector.setup import Setup
from driftline.schemas.keys import Key, KeyPath
from driftline.schemas.values import Items, decode


def texts_in(identity: KeyPath, items: Items) -> Items:
    """The values of several lines. JSON is left out, because any value is compared by that structure."""
    if identity[0] != "ConfigMap":
        return {}
    values = {name: value for name, value in items.items() if name[0] == "data" and "\n" in value.rstrip()}
    return {name: value for name, value in values.items() if isinstance(decode(value), str)}


def keep_texts(setup: Setup, identity: KeyPath, items: Items, others: Items) -> None:
    """Keep each text in which one side's items differ from the other's, under the value that stands for it."""
    for attribute, text in texts_in(identity, items).items():
        file, name = (*identity, attribute[-1]), attribute[-1]
        if setup.rules.settings(Key(identity, attribute)).is_sensitive or is_secret_file((name,)):
            setup.sealer.mark([Key(file)])
            setup.texts.reseal(file)
        elif others.get(attribute) != text:
            for value in (text, setup.sealer.seal_value(identity, text)):  # The item may be sealed, now or later.
                setup.texts.add(file, value, text.encode())
