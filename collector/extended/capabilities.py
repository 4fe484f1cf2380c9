"""File capabilities in the words of getcap, such as `cap_net_raw=ep`."""

import re
import struct

from driftline.schemas.errors import nearest

#: By their numbers in linux/capability.h.
_NAMES = """
    chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable net_bind_service
    net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace sys_pacct sys_admin
    sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control setfcap mac_override
    mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore
"""
_NUMBERS = {f"cap_{name}": number for number, name in enumerate(_NAMES.split())}
_NUMBERS |= {f"cap_{number}": number for number in range(len(_NUMBERS), 64)}
_EVERY = (1 << len(_NAMES.split())) - 1
#: The revision with the effective bit; the low halves of the permitted and inheritable sets; their high halves.
_LAYOUT = struct.Struct("<5I")
_PLAIN, _WITH_ROOT_ID = 2 << 24, 3 << 24


def show_capabilities(data: bytes) -> str:
    revision, *halves = _LAYOUT.unpack_from(data.ljust(_LAYOUT.size, b"\0"))
    permitted, inheritable = halves[0] | halves[2] << 32, halves[1] | halves[3] << 32
    sets = {"p": permitted & ~inheritable, "ip": permitted & inheritable, "i": inheritable & ~permitted}
    effective = "e" if revision & 1 else ""
    clauses = [f"{_names(bits)}={effective}{letters}" for letters, bits in sets.items() if bits] or ["="]
    if root_id := int.from_bytes(data[_LAYOUT.size :], "little"):
        clauses.append(f"[rootid={root_id}]")
    return " ".join(clauses)


def _names(bits: int) -> str:
    return "all" if bits == _EVERY else ",".join(name for name, number in _NUMBERS.items() if bits >> number & 1)


def parse_capabilities(text: str) -> bytes:
    """Read capabilities as setcap takes them. Raises ValueError."""
    sets, root_id = dict.fromkeys("eip", 0), b""
    for clause in text.lower().split():
        if match := re.fullmatch(r"\[rootid=([0-9]{1,9})\]", clause):
            root_id = struct.pack("<I", int(match[1]))
        elif match := re.fullmatch(r"([\w,]*)[=+]([eip]*)", clause):
            for letter in match[2]:
                sets[letter] |= _bits(match[1])
        else:
            raise ValueError(f"{clause!r} is no capability with its sets, such as cap_net_raw=ep")
    revision = (_WITH_ROOT_ID if root_id else _PLAIN) | bool(sets["e"])
    (high_p, low_p), (high_i, low_i) = divmod(sets["p"], 1 << 32), divmod(sets["i"], 1 << 32)
    return _LAYOUT.pack(revision, low_p, low_i, high_p, high_i) + root_id


def _bits(names: str) -> int:
    if names in ("", "all"):
        return _EVERY
    for name in set(names.split(",")) - _NUMBERS.keys():
        raise ValueError(f"unknown capability {name!r}{nearest(name, _NUMBERS)}")
    return sum({1 << _NUMBERS[name] for name in names.split(",")})
