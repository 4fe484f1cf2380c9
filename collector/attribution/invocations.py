"""Tell from an interpreter's arguments which script it runs, or that it is a shell which reads commands."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

SHELLS = ("sh", "ash", "bash", "rbash", "dash", "zsh", "ksh", "mksh", "yash", "fish", "csh", "tcsh")

_SHELL_OPTIONS_WITH_VALUE = ("--init-file", "-init-file", "--rcfile", "-rcfile", "--init-command", "--emulate")
#: bash takes its long options with a single dash too.
_SHELL_LONG_OPTIONS = ("-login", "-norc", "-noprofile", "-noediting", "-posix", "-restricted", "-verbose")
#: The kernel cuts a process's name to this length.
_MAX_NAME_BYTES = 15


class Invocation(NamedTuple):
    #: The script's path, as it stands in the arguments.
    script: str | None = None
    #: Whether it is a shell that takes its commands from its standard input.
    reads_commands: bool = False
    #: Whether that shell was told to prompt, even without a terminal.
    is_interactive: bool = False


class _Options(NamedTuple):
    """The options that leave an interpreter running its first operand. With any other, it may run anything."""

    #: A regular expression for the options that take no separate value.
    alone: str
    with_value: tuple[str, ...] = ()


_AWK = _Options(r"-f", ("-v",))
_NODE = _Options(r"--(?:no-|trace-|max-|enable-|experimental-).+")
_INTERPRETERS = {
    "python": _Options(r"-[bBdEIOPqRsSuvx]+|-[WX].+", ("-W", "-X")),
    "perl": _Options(r"-[stTUwWX]+|-C\w*|-I.+", ("-I",)),
    "ruby": _Options(r"-[dvw]+|-[EIW].+|-W|--(?:dis|en)able[-=].+|--y?jit", ("-I", "-E")),
    "node": _NODE,
    "nodejs": _NODE,
    "awk": _AWK,
    "gawk": _AWK,
    "mawk": _AWK,
    "expect": _Options(r"-f"),
    "php": _Options(r"-[fnq]|-d.+", ("-c", "-d")),
    "lua": _Options(r"-[EW]"),
    "tclsh": _Options(r"", ("-encoding",)),
}


def family_of(program: str) -> str:
    """The name of a program without its folder and its version: `python` for /usr/bin/python3.11."""
    return os.path.basename(program).rstrip("0123456789.-")


def invocation_of(name: str, program: str, arguments: Sequence[str]) -> Invocation:
    """Work out what a process runs. `name` is the kernel's name for it, and `arguments` include argv[0]."""
    # BusyBox acts as the program that argv[0] names.
    family = family_of(arguments[0].lstrip("-") if family_of(program) == "busybox" else program)
    if family in SHELLS or name in SHELLS:
        return _of_shell(arguments[1:])
    if family in _INTERPRETERS and (script := _first_operand(_INTERPRETERS[family], arguments[1:])):
        return Invocation(script)
    return Invocation(_executed_script(name, program, arguments))


def _of_shell(arguments: Sequence[str]) -> Invocation:
    letters = ""
    at = 0
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        option = arguments[at]
        at += 1
        if option in ("-", "--"):
            break
        if option in _SHELL_OPTIONS_WITH_VALUE:
            at += 1
        elif option == "--interactive":
            letters += "i"
        elif option.startswith("--command"):
            letters += "c"
        elif not option.startswith("--") and option not in _SHELL_LONG_OPTIONS:
            letters += option[1:]
            at += option.lower().count("o")  # As in `-euo pipefail`.
    if "c" in letters:
        return Invocation()
    if "s" in letters or at >= len(arguments):
        return Invocation(reads_commands=True, is_interactive="i" in letters)
    if "i" in letters:  # It runs a start-up file of the caller's choice first.
        return Invocation()
    return Invocation(arguments[at])


def _first_operand(options: _Options, arguments: Sequence[str]) -> str | None:
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            return next(remaining, None)
        if not argument.startswith("-"):
            return argument
        if argument in options.with_value:
            next(remaining, None)
        elif not re.fullmatch(options.alone, argument):
            break
    return None


def _executed_script(name: str, program: str, arguments: Sequence[str]) -> str | None:
    """The script of a `#!` line. The kernel names the process after it, and passes it after that line's words."""
    if name in (_as_process_name(program), _as_process_name(arguments[0])):
        return None
    return next((argument for argument in arguments[1:3] if _as_process_name(argument) == name), None)


def _as_process_name(path: str) -> str:
    return os.fsdecode(os.fsencode(os.path.basename(path))[:_MAX_NAME_BYTES])
