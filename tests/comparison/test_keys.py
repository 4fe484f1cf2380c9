import random

import pytest

from driftline.schemas.errors import ParseError
from driftline.schemas.keys import (
    Key,
    Style,
    bracketed,
    named,
    parse_resource,
    parse_suffix,
    position,
    selector,
    show_key,
    show_resource,
    show_suffix,
)
from driftline.schemas.patterns import Pattern

ALPHABET = [
    "a",
    "b",
    ".",
    "*",
    "**",
    '"',
    "\\",
    "[",
    "]",
    ":",
    " ",
    "=",
    "#",
    "!",
    "\n",
    "é",
    "\udcff",
    "\\xff",
    "0",
    "@",
]


@pytest.mark.parametrize("style", Style)
def test_a_shown_key_is_unique_reversible_and_a_pattern_for_itself(style):
    rng, seen = random.Random(1), {}

    def name():
        return "".join(rng.choices(ALPHABET, k=rng.randint(1, 3)))

    for _ in range(4000):
        inner = [
            named(name()),
            position(rng.randrange(3)),
            selector(name(), name()),
            bracketed("@x"),
            named("\0" + name()),
        ]
        key = Key(tuple(name() for _ in range(rng.randint(1, 2))), tuple(rng.sample(inner, rng.randint(0, 2))))
        resource, suffix = show_resource(style, key.resource), show_suffix(style, key.attribute)
        shown = show_key(style, key)
        assert shown.isprintable()
        assert Key(parse_resource(style, resource), parse_suffix(suffix)) == key
        assert seen.setdefault(shown, key.resource + key.attribute) == key.resource + key.attribute
        assert Pattern(style, shown).matches(key), shown


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("*.count", False),
        ("vm.*", False),
        ("vm.we", False),
        ("**.coun", False),
        ("*.*.count", True),
        ("**.count", True),
        ("vm.**", True),
        ("vm.**.count", True),
        ("vm.web.**.count", True),
        ("vm.w*.c*t", True),
        ("vm.web", True),
        ('vm["web"].count', True),
        ("**", True),
    ],
)
def test_dotted_patterns(pattern, matches):
    assert Pattern(Style.DOTTED, pattern).matches(Key(("vm", "web"), ("count",))) is matches


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("*.conf", False),
        ("app/*", False),
        ("**/port", False),
        ("**/db", False),
        ("**:port", False),
        ("**:@mode", False),
        ("app", True),
        ("./app/", True),
        ("app/**", True),
        ("app/conf.d/*", True),
        ("**/*.conf", True),
        ("**.conf", True),
        ("**.port", True),
        ("**:db.*", True),
        ("**:**.port", True),
        ("app/**:db.port", True),
    ],
)
def test_file_patterns(pattern, matches):
    assert Pattern(Style.SLASHED, pattern).matches(Key(("app", "conf.d", "a.conf"), ("db", "port"))) is matches


@pytest.mark.parametrize("pattern", ["", "a..b", 'a["b', "a[0]b", "a."])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(ParseError):
        Pattern(Style.DOTTED, pattern)
