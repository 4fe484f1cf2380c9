"""Find the values that stand beside a secret's name, in any syntax. No step looks back or ahead without bound."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from driftline.collector.formats.base import line_before, line_end
from driftline.collector.secrets.names import (
    is_plain_word,
    is_reference,
    is_secret_name,
    is_secret_only_by_key,
    is_secret_section,
    is_setting,
    is_trivial,
    looks_like_password,
)
from driftline.collector.secrets.tables import listed_expression, listed_words

Span = tuple[int, int]

#: How many characters around a name are looked at.
_REACH = 200
_NAME_REST = re.compile(r"[\w.-]{0,100}")
#: What may stand before the name of a statement.
_STATEMENT_START = re.compile(r"""[ \t]*(?:- +|export +|set +|(?:const|let|var|my|local|readonly) +)?[$"']?""")
_COMMENT_START = re.compile(r"[ \t]*(?:#+|;+|//+(?![\w.-]+/)|/?\*+|<!--|--(?= ))[ \t]*")
_TRAILING_COMMENT = re.compile(r"[ \t]#[ \t]")
#: As in `name: DB_PASSWORD` above `value: hunter2`, in YAML, JSON and XML.
_VALUE_OF_A_PAIR = re.compile(
    r"""\\?["']?(?:</[\w:]+>)?[,\s]{1,200}["']?value["']?[ \t]*[:=][ \t]*|</[\w:]+>\s{0,200}<(?:value|string)>""",
    re.I,
)
_OPERATOR = re.compile(
    r"""(?:\\?["'])?\]?[ \t]{0,80}(?:=>|:=|[?+]?=(?!=)|::?(?!//))[ \t]{0,80}"""
    r"""|["'][ \t]?,[ \t]?(?=["'])|\((?=["'])|[ \t]?[!=]==?[ \t]?(?=["'])|,[ \t]?<<(?=")"""
)
_SPACED = re.compile(r"""["']?[ \t]{1,80}(\S{1,500})(?:[ \t]{1,80}(\S{1,500}))?([ \t]{1,80}\S)?""")
_QUOTED = re.compile(
    r"""[brfu]?(?:"{3}(.{0,4000}?)"{3}|'{3}(.{0,4000}?)'{3}|"((?:[^"\\\n]|\\.){0,8000})"|'((?:[^'\n]|''){0,8000})'(?!')"""
    r"""|\\"([^"\n]{0,8000})\\")""",
    re.DOTALL,
)
_CHARACTER_DATA = re.compile(r">\s{0,200}<!\[CDATA\[(.{1,4000}?)\]\]>", re.DOTALL)
_BLOCK_OPENER = re.compile(r"(?:[!&]\S+[ \t]*)?(?:([|>][-+0-9]*)|[(\[{\\])?[ \t]*(?:#.{0,200})?(?=\n)")
_MEMBER = re.compile(r"""[ \t]*(?:- +)?(?:["']?([\w./-]+)["']?[ \t]*[:=](?:[ \t]+|$))?""")
_REST_OF_LINE = re.compile(r"(?:[^\n]*\\\n)*[^\n]*")
#: The words after an option's value, up to the next option, path or sign of the shell.
_MORE_WORDS = re.compile(r"""(?:[ \t]{1,20}(?![0-9]?[<>])\w[^\s"'`;|&<>=]{0,200}(?![^\s"'`;|&])){0,20}""")
#: Names too common to be a secret's unless the value looks like one.
_WEAK_NAMES = ("auth", "community", "credentials", "authorization", "tokens")
#: Names that are ordinary words of prose, unless something is assigned to them.
_COMMON_WORDS = ("pass", "pw", "token", "secret", "secrets")


class _Mention(NamedTuple):
    """One occurrence of a secret's name in a text."""

    name: str
    end: int
    #: What precedes it on its line, up to `_REACH` characters.
    before: str

    @property
    def is_weak(self) -> bool:
        """Whether the name alone is too little evidence, so that its value must look like a secret too."""
        return self.name.lower().strip("_") in _WEAK_NAMES or is_secret_only_by_key(self.name)

    @property
    def starts_statement(self) -> bool:
        comment = _COMMENT_START.match(self.before)
        return _STATEMENT_START.fullmatch(self.before, comment.end() if comment else 0) is not None

    @property
    def in_comment(self) -> bool:
        return bool(_COMMENT_START.match(self.before) or _TRAILING_COMMENT.search(self.before))


def is_in_comment(text: str, at: int) -> bool:
    return _Mention("", at, line_before(text, at, _REACH)).in_comment


def named_values(text: str, hints: list[int], spaced: bool, keywords: bool = True) -> Iterator[Span]:
    """The spans of the values that follow a secret's name.

    `hints` are the offsets of words such as "pass". `spaced` says whether a space alone may make an assignment.
    Without `keywords`, a name counts only in a comment, as an option, or before an equals sign.
    """
    done = 0
    for at in hints:
        if at < done:
            continue
        rest = _NAME_REST.match(text, at)
        done = end = rest.end() if rest else at
        head = line_before(text, at, _REACH)
        lead = _NAME_REST.match(head[::-1])
        cut = len(head) - (lead.end() if lead else 0)
        mention = _Mention(head[cut:] + text[at:end], end, head[:cut])
        if not (mention.is_weak or is_secret_name(mention.name)) or mention.before.endswith("\0"):
            continue
        if keywords or mention.in_comment or mention.name.startswith("-") or text.startswith("=", end):
            for span in _values(text, mention, spaced):
                done = span[1]
                yield span


def _values(text: str, mention: _Mention, spaced: bool) -> Iterable[Span]:
    """The values of one name. Tries in turn a name-and-value pair, an XML element, an operator and a mere space."""
    if mention.name.lower() not in ("key", *_WEAK_NAMES) and (pair := _VALUE_OF_A_PAIR.match(text, mention.end)):
        span = _up_to(text, pair.end(), "<") if pair[0].endswith(">") else _extent(text, pair.end(), "\n")
        return [span] if _is_value(text[span[0] : span[1]]) else block_below(text, pair.end())
    if re.search(r"<(?:\w+:)?\Z", mention.before[-20:]) and text.startswith(">", mention.end):
        if data := _CHARACTER_DATA.match(text, mention.end):
            return [data.span(1)]
        span = _up_to(text, mention.end + 1, "<")
        is_closed = text[span[1] : span[1] + _REACH].lstrip().startswith("</")
        return [span] if is_closed and _is_assigned_secret(text, mention, span) else []
    if operator := _OPERATOR.match(text, mention.end):
        if _BLOCK_OPENER.match(text, operator.end()):
            is_heading = mention.starts_statement and not (mention.in_comment or mention.is_weak)
            return block_below(text, operator.end(), mention.name) if is_heading else []
        span = _extent(text, operator.end(), _terminators(mention))
        if words := _words_of_an_option(text, mention, span):
            return [words]
        is_in_a_path = mention.before.endswith("/") and "=" not in operator[0]
        return [span] if not is_in_a_path and _is_assigned_secret(text, mention, span) else []
    if (spaced or mention.name.startswith("-")) and not mention.before.endswith(("/", "$", "{", "[")):
        return _spaced_values(text, mention)
    return []


def _words_of_an_option(text: str, mention: _Mention, first: Span) -> Span | None:
    """The value in `--key=several words`. Without quotes nothing says where it ends, so all that may be is taken."""
    is_unquoted_option = mention.name.startswith("--") and text[mention.end : first[0]] == "="
    more = _MORE_WORDS.match(text, first[1])
    if not (is_unquoted_option and more and more[0]) or mention.in_comment:
        return None
    value = text[first[0] : first[1]]
    if not _is_value(value) or is_setting(mention.name, value) or (mention.is_weak and value[0].isdigit()):
        return None
    return first[0], more.end()


def _terminators(mention: _Mention) -> str:
    """The characters that end a value without quotes, by what the name stands in."""
    opener = mention.before.rstrip(" ")[-1:]
    if mention.before.endswith(('"', "'")) and not mention.starts_statement:
        return opener + "\n"
    if opener == ";" and not mention.in_comment:
        return ';"\n'
    if opener in ("?", "&"):
        return "&\"' \t\n"
    return "\n" if mention.starts_statement else '" \t\n'


def _extent(text: str, start: int, terminators: str) -> Span:
    """The span of the value that begins at `start`, without its quotes."""
    if quoted := _QUOTED.match(text, start):
        return quoted.span(quoted.lastindex or 0)
    if terminators == "\n" or text.startswith(('"', "'"), start):
        rest = _REST_OF_LINE.match(text, start)
        return start, start + len(rest[0].rstrip() if rest else "")
    return _up_to(text, start, terminators)


def _up_to(text: str, start: int, terminators: str) -> Span:
    value = re.compile(f"[^{re.escape(terminators)}]{{0,8000}}").match(text, start)
    written = value[0] if value else ""
    return start + len(written) - len(written.lstrip()), start + len(written.rstrip())


def block_below(text: str, start: int, section: str | None = None) -> Iterator[Span]:
    """The values on the lines that are indented below the one that ends after `start`.

    If it is only the name of their `section` that makes them secrets, those that are plainly settings are left out.
    """
    if (opener := _BLOCK_OPENER.match(text, start)) is None:
        return
    heading = line_before(text, start, _REACH)
    depth, at = len(heading) - len(heading.lstrip(" \t")), opener.end() + 1
    while at < len(text):
        line = text[at : line_end(text, at)]
        indent = len(line) - len(line.lstrip(" \t"))
        if line.strip() and (indent < depth or (indent == depth and not line.startswith(("- ", '"', "'"), indent))):
            return
        member = None if opener[1] else _MEMBER.match(line)
        lead = member.end() if member else indent
        value = line[lead:].rstrip()
        is_about_secrets = section and member and member[1] and _is_setting_of(section, member[1], value)
        if re.search(r"\w", value) and (opener[1] or _is_value(value)) and not is_about_secrets:
            yield at + lead, at + lead + len(value)
        at += len(line) + 1


def _is_setting_of(section: str, name: str, value: str) -> bool:
    """Whether a member of a section such as `token` only says how tokens are dealt with."""
    if is_secret_name(name) or looks_like_password(value):
        return False
    is_named_so = (
        is_secret_name(f"{section}_{name}") or is_secret_section(section, name) or is_secret_only_by_key(section)
    )
    return not is_named_so or is_setting(f"{section}_{name}", value)


def _is_value(value: str) -> bool:
    """Whether a text could be a secret at all: it is no switch, no reference and no mere punctuation."""
    return not (is_trivial(value) or is_reference(value) or re.fullmatch(r"[\W_]{0,3}|[|>][-+0-9]*", value))


def _is_assigned_secret(text: str, mention: _Mention, span: Span) -> bool:
    value = text[span[0] : min(span[1], span[0] + _REACH)]
    is_literal = text.endswith("'", 0, span[0]) and listed_expression("code_unless_quoted").fullmatch(value)
    if is_literal and not (mention.is_weak or mention.in_comment):
        return True
    if not _is_value(value) or value.split()[0] in listed_words("sources") or value.rstrip(",;)") == mention.name:
        return False
    if is_setting(mention.name, value):
        return False
    if len(value) == 1 and mention.name.lower() == "accesskey":  # In HTML, a key of the keyboard.
        return False
    if len(words := value.lower().split()) > 2 and words[0] in listed_words("prose") and all(map(str.isalpha, words)):
        return False
    if mention.is_weak or (mention.in_comment and not mention.starts_statement):
        return _is_unusual(value.split()[-1]) and len(value.split()) <= 2
    if mention.in_comment:
        is_quoted = text.startswith(('"', "'"), span[1])
        is_placeholder = value.lower().strip("\"',;") in listed_words("placeholders")
        if is_placeholder or re.fullmatch(r"[a-z]+(?:[|-][a-z]+)+", value):  # As in `your-password` and `yes|no`.
            return False
        return is_quoted or " " not in value or _is_unusual(value.split()[0])
    return True


def _is_unusual(word: str) -> bool:
    """Whether a word looks like neither prose nor code."""
    bare = word.strip("\"',;")
    if len(bare) < 4 or bare[0] in "-([{<=|&*/:\\" or not _is_value(bare) or is_plain_word(word):
        return False
    return not re.fullmatch(
        r"[A-Z]{1,5}s?|[A-Z]+(?:_[A-Z]+)+|(?:[A-Z][a-z]{2,}){2,}|[a-z_.]+|.*[=(\\].*[^=]|.*---", bare.rstrip(".:)")
    )


def _spaced_values(text: str, mention: _Mention) -> list[Span]:
    """The value in `name value`, unless the two words are only part of a sentence."""
    following = _SPACED.match(text, mention.end)
    if following is None or following[1].startswith(("[", "-", "=")) or following[1] in listed_words("sources"):
        return []
    if (following[2] or "").startswith("pam_") or mention.name[0].isdigit():  # As in "a 101-key PC".
        return []
    first, is_last = following[1], following[2] is None or following[2].startswith("#")
    if not _is_value(first) or (mention.in_comment and not (mention.starts_statement and is_last)):
        return []
    if is_setting(mention.name, first):
        return []
    if following[2] in ("=", ":") and _is_first_word_of_a_name(text, mention, following):
        return []
    previous = mention.before.split()[-1:]
    has_prose_word = any(word.lower() in listed_words("prose") for word in (*previous, first))
    is_prose = (has_prose_word and not re.fullmatch(r'"[^"]+"', first)) or first.endswith((".", ":", ","))
    is_keyword = mention.starts_statement and ("_" in mention.name or mention.name.endswith("pw"))  # As `bindpw`.
    is_plain_setting = is_last or is_keyword or mention.name.startswith("-") or first.startswith(('"', "'"))
    is_common = mention.name.lower() in _COMMON_WORDS and not (mention.starts_statement and is_last)
    is_clear_name = not (is_common or mention.is_weak or mention.in_comment or is_prose)
    if _is_unusual(first) or (is_clear_name and is_plain_setting):
        return [_extent(text, following.start(1), "\n" if mention.starts_statement else " \t\n")]
    if is_clear_name and following[2] and following[3] is None and _is_unusual(following[2]):
        return [following.span(2)]
    return []


def _is_first_word_of_a_name(text: str, mention: _Mention, following: re.Match[str]) -> bool:
    """Whether a secret's word only starts a setting's name that holds a space, as `password server = dc1` does."""
    name = f"{mention.name} {following[1]}"
    value = text[following.end(2) : following.end(2) + _REACH].partition("\n")[0].strip()
    return not is_secret_name(name) or is_setting(name, value) or not _is_value(value)
