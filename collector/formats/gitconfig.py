r"""git's config. A field is `user.name`, or `["remote \"origin\""].url`."""

import re

from driftline.collector.formats.ini import Ini
from driftline.collector.formats.quoting import double_quoted, is_quoted
from driftline.collector.formats.spellings import Spelling, without_positions
from driftline.collector.formats.statements import LineEntry, words
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Node

#: Keys that no other one overrides. Of most others, such as two `insteadOf`, the order decides.
_INDEPENDENT = words("""
    color.ui commit.gpgsign core.autocrlf core.editor core.excludesfile core.filemode core.pager fetch.prune
    init.defaultbranch pull.rebase push.default user.email user.name user.signingkey
""")
_BEFORE_COMMENT = re.compile(r'(?:[^"\\#;]+|\\.?|"(?:[^"\\]+|\\.?)*"?)*')
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b"}


class GitConfig(Ini):
    name = "gitconfig"
    paths = r"(?:.*/)?\.?gitconfig"
    skips_bom = is_spelling_free = needs_sections = True
    may_hold_json = False
    repeatable = (
        "(?i)path|directory|url|pushurl|fetch|push|merge|(?:push)?insteadOf|helper|extraHeader|hideRefs|gitProxy"
        "|pushOption|notesRef|(?:display|rewrite)Ref|excludeDecoration|headers|to|cc|bcc|repo|active|suffix"
    )

    def continues(self, line: str) -> bool:
        return False

    def exact(self, line: str, separator: str, value: str, is_deeper: bool) -> str:
        if separator == ":":
            return line
        return value if '"' in value or "\\" in value else re.split("[#;]", value)[0].rstrip(" \t")

    def without_comment(self, value: str) -> str:
        before = _BEFORE_COMMENT.match(value)
        return before[0].rstrip(" \t") if before else value

    def literal(self, field: KeyPath, value: str) -> str:
        return re.sub(r'\\(.)|"', lambda found: _ESCAPES.get(found[1] or "", found[1] or ""), value)

    def quoted(self, field: KeyPath, value: str) -> str:
        if is_quoted(value, '"') or not re.search(r'["\\#;\t\n]|^ | \Z', value):
            return value
        return double_quoted(value).replace("\n", "\\n").replace("\t", "\\t")

    def identity(self, name: KeyPath) -> str:
        """Sections and keys may be in any case, but a quoted subsection may not."""
        section, quote, subsection = name[0].partition('"')
        return ".".join((section.lower() + quote + subsection, *map(str.lower, name[1:])))

    def spelling(self, name: KeyPath, value: Node) -> Spelling:
        """The name that `git config` prints. `[remote.origin]` is an older way to write `[remote "origin"]`."""
        return Spelling(re.sub(r'\s*"(.*)"', r".\1", self.identity(without_positions(name))))

    def declared_field(self, spelled: KeyPath) -> KeyPath:
        """`remote.origin.url`, flat or nested, means `url` in `[remote "origin"]`."""
        names = ".".join(spelled).split(".")
        if len(names) > 2 and '"' not in spelled[0]:
            spelled = (f"{names[0]} {double_quoted('.'.join(names[1:-1]))}", names[-1])
        return super().declared_field(spelled)

    def family(self, entry: LineEntry) -> str | None:
        key = self.identity((entry.name[0], entry.name[-1]))
        if entry.value == {} or key in _INDEPENDENT or key.startswith("alias."):
            return key
        return None if key.startswith("include") else "others"


FORMAT = GitConfig()
