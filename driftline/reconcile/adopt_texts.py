"""Adopt into a file that a person wrote: a record of attributes, declarations, or the list of defaults."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from driftline.collector.formats.json import unpacked
from driftline.collector.formats.registry import record_format
from driftline.collector.formats.trees import TreeFormat
from driftline.collector.layouts import attributes, declarations
from driftline.collector.layouts.files import checksum
from driftline.differ.compare.files import DECLARED_ABSENT
from driftline.reconcile.adoption import SECRET, Adoption, by_resource, file_edit
from driftline.reconcile.editor import Editor
from driftline.reconcile.merge import node_at, part_at, place
from driftline.reconcile.patches import Edit
from driftline.reconcile.plan_files import METADATA
from driftline.reconcile.selection import partial_merge
from driftline.reconcile.texts import editable, saved_like
from driftline.schemas.errors import ParseError, Refusal, SkipFinding
from driftline.schemas.history import Episode
from driftline.schemas.keys import CONTENT, LINK, TYPE, Key, KeyPath, quote, show_key
from driftline.schemas.nodes import ABSENT, Part, item_over
from driftline.schemas.observation import Resources
from driftline.schemas.values import Node, decode, encode, holds_secret, leaves
from driftline.system.decoding import written_text

Map = dict[str, Node]
#: Makes a record's tree agree with some findings.
Amendment = tuple[Sequence[Episode], Callable[[Map], None]]


def _holding(edit: Edit, data: bytes) -> Edit:
    return edit._replace(step=edit.step._replace(after=edit.step.before and edit.step.before.holding(data)))


def _rewritten(format: TreeFormat, data: bytes, amendments: Sequence[Amendment]) -> bytes:
    text = written_text(data)
    tree: Any = format.tree(text)
    for _, amend in amendments:
        amend(tree)
    if not tree:
        raise SkipFinding("the record would be left with nothing to compare")
    try:
        new = saved_like(data, format.rewrite(text, tree))
        if format.tree(written_text(new)) == tree:
            return new
    except (ParseError, UnicodeError):
        pass
    raise SkipFinding("the record cannot be edited here without changing more: edit it by hand")


def _amend(adoption: Adoption, path: str, amendments: Sequence[Amendment], secrets: list[str]) -> None:
    """All at once if that works. If not, by halves, so that one refusal costs only its own findings."""
    edit, format = file_edit(path), record_format(path)

    def attempt(data: bytes, some: Sequence[Amendment]) -> bytes:
        if len(some) > 1:
            try:
                data = _rewritten(format, data, some)
            except SkipFinding:
                return attempt(attempt(data, some[: len(some) // 2]), some[len(some) // 2 :])
            adoption.adopted += (episode for episodes, _ in some for episode in episodes)
            return data
        with adoption.taking(some[0][0]):
            return _rewritten(format, data, some)
        return data

    if amendments and edit.step.before:
        new = attempt(edit.step.before.data, amendments)
        adoption.edits.append(_holding(edit, new)._replace(secrets=secrets, judged=not adoption.source.partial))


def _secrets_in(adoption: Adoption, unsealed: Resources) -> list[str]:
    return [
        value
        for resource, items in unsealed.items()
        for name, value in items.items()
        if holds_secret(adoption.record.get(resource, {}).get(name))
    ]


def _set(tree: Map, path: KeyPath, part: Part) -> None:
    if part is not ABSENT and holds_secret(encode(part)):
        raise SkipFinding(SECRET)
    place(tree, path, part)


def into_attributes(adoption: Adoption, path: str, episodes: Sequence[Episode]) -> None:
    items: dict[Key, list[Episode]] = {}
    for episode in episodes:
        resource, attribute = episode.key
        item = item_over(adoption.record.get(resource, {}), attribute) or attribute
        items.setdefault(Key(resource, item), []).append(episode)

    def amend(key: Key, group: list[Episode], tree: Map) -> None:
        where, present = key.resource + key.attribute, adoption.actual.get(key.resource, {})
        old, new = node_at(tree, where), part_at(present, key.attribute)
        if group[0].key != key:
            new = partial_merge(adoption.tracker, group).merge(key.attribute, old, new)
        elif isinstance(old, list) and isinstance(new, str):
            new = unpacked(new)
        _set(tree, where, new)

    # What goes comes first: it may stand where something new needs a map.
    ordered = sorted(items.items(), key=lambda item: item[1][0].difference.actual is not None)
    _amend(
        adoption,
        path,
        [(group, partial(amend, key, group)) for key, group in ordered],
        _secrets_in(adoption, attributes.load_record(path)),
    )


def into_declarations(adoption: Adoption, path: str, episodes: Sequence[Episode]) -> None:
    amendments: list[Amendment] = []
    for _, group in by_resource(episodes):
        simple = [episode for episode in group if episode.key.attribute in ((), TYPE, *METADATA)]
        parts = [*([episode] for episode in simple), adoption.without_secrets([e for e in group if e not in simple])]
        amendments += ((part, partial(_amend_declaration, adoption, part)) for part in parts if part)
    resources, contents = declarations.load_declarations(path, adoption.source.rules)
    unsealed = resources | {p: resources[p] | {CONTENT: data.decode()} for p, data in contents.items()}
    _amend(adoption, path, amendments, [text.removeprefix("sha256:") for text in _secrets_in(adoption, unsealed)])


def _amend_declaration(adoption: Adoption, episodes: Sequence[Episode], tree: Map) -> None:
    path, attribute = episodes[0].key
    name = next(name for name in tree if declarations.declared_path(name) == path)
    present = adoption.actual.get(path, {TYPE: DECLARED_ABSENT})
    if attribute in ((), TYPE):
        _set(tree, (name,), {word[0][1:]: present[word] for word in (TYPE, LINK) if word in present})
    elif attribute in METADATA:
        _set(tree, (name, attribute[0][1:]), present.get(attribute, ABSENT))
    elif isinstance(content := node_at(tree, (name, "content")), str):
        data = adoption.present(path).data
        if adoption.has_secret(path) or not set(METADATA).issuperset(partial_merge(adoption.tracker, episodes).keep):
            data = adoption.with_actual_fields(path, content.encode(), episodes)
        if data.decode(errors="replace").encode() != data or b"\0" in data:
            raise SkipFinding("it is not UTF-8 text")
        _set(tree, (name, "content"), data.decode())
    elif CONTENT in adoption.record[path]:
        if adoption.has_secret(path):
            raise SkipFinding(SECRET)
        _set(tree, (name, "sha256"), checksum(adoption.present(path).data).removeprefix("sha256:"))
    else:
        _amend_fields(adoption, episodes, tree, name)


def _amend_fields(adoption: Adoption, episodes: Sequence[Episode], tree: Map, name: str) -> None:
    path, declared = episodes[0].key.resource, node_at(tree, (name, "fields"))
    if episodes[0].key.attribute == CONTENT or declared is ABSENT:
        raise SkipFinding("its fields cannot be read")
    editor = Editor.towards(path, adoption.source.rules, editable(adoption.present(path).data))
    present = {name: decode(value) for name, value in editor.wanted.items()}
    for spelled, _ in list(leaves(declared)):
        field, old = editor.format.declared_field(spelled), node_at(declared, spelled)
        new = node_at(editor.tree, field) if editor.tree else present.get(field, ABSENT)
        if (merged := partial_merge(adoption.tracker, episodes).merge(field, old, new)) != old:
            sealed = {} if merged is ABSENT else adoption.source.reseal(path, {field: encode(merged)})
            if holds_secret(sealed.get(field)):
                raise SkipFinding(SECRET)
            _set(tree, (name, "fields", *spelled), merged)


def into_defaults(adoption: Adoption, episodes: Sequence[Episode]) -> None:
    if (path := adoption.tracker.setup.target.defaults) is None:
        raise Refusal("--as-default needs a list to add to: give the target a `defaults` file")
    edit, lines = file_edit(path), []
    for episode in episodes:
        with adoption.taking([episode]):
            found = episode.difference
            if found.record is not None or found.actual is None:
                raise SkipFinding("the record declares it, so it cannot be a default")
            if found.kind == "provider_default":
                raise SkipFinding("it is a default already")
            if found.sensitive:
                raise SkipFinding(SECRET)
            value = found.actual if found.actual.replace("-", "").replace(".", "").isalnum() else quote(found.actual)
            lines.append(f"{show_key(adoption.source.layout.style, episode.key)} = {value}\n")
    if lines and edit.step.before:
        text = written_text(data := edit.step.before.data)
        text += "\n" * (bool(text) and not text.endswith("\n"))
        adoption.edits.append(_holding(edit, saved_like(data, text + "".join(lines))))
