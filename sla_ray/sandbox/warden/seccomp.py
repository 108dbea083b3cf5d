"""Seccomp: closes the ways out that Landlock and namespaces leave open."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import socket
import struct
from socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, IPPROTO_TCP, MSG_FASTOPEN, SOCK_SEQPACKET, SOCK_STREAM

from sla_ray.sandbox.warden.kernel import IS_ARM, SYSCALLS, syscall
from sla_ray.sandbox.warden.landlock import ABI_TCP, ABI_UNIX_SOCKETS

ALLOW, ASK_SUPERVISOR, DENY, ABSENT = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NATIVE_ABI = 0xC00000B7 if IS_ARM else 0xC000003E
WORD, SOCKET_TYPE, X32_CALLS = 0xFFFFFFFF, 0xF, 0x40000000
RECEIVE, ANSWER, ADD_FD = 0xC0502100, 0xC0182101, 0x40182103

# (call, conditions as (argument, mask, value), action). The first rule that matches decides; the default is ALLOW.
Rule = tuple[str, list[tuple[int, int, int]], int]


def _rules(namespaces: bool, landlock: int) -> list[Rule]:
    rules: list[Rule] = [(call, [], ABSENT) for call in ("io_uring_setup", "bpf", "add_key", "keyctl", "request_key")]
    if namespaces:
        rules.append(("prlimit64", [(0, WORD, 1)], DENY))  # With no descriptors, the supervisor could weigh nothing.
        rules += [("socket", [(0, WORD, family)], ALLOW) for family in (AF_UNIX, AF_INET, AF_INET6, AF_NETLINK)]
        return [*rules, ("socket", [], DENY)]
    # The host's network and IPC objects are shared, and only plain TCP answers to Landlock.
    rules += [(call, [], ABSENT) for call in ("shmget", "shmat", "semget", "msgget", "mq_open")]
    for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules.append((call, [(flags, MSG_FASTOPEN, MSG_FASTOPEN)], DENY))
    for family in (AF_INET, AF_INET6):
        for protocol in (0, IPPROTO_TCP):
            is_tcp = [(0, WORD, family), (1, SOCKET_TYPE, SOCK_STREAM), (2, WORD, protocol)]
            rules.append(("socket", is_tcp, ASK_SUPERVISOR if landlock >= ABI_TCP else ALLOW))
    if landlock >= ABI_UNIX_SOCKETS:
        rules.append(("socket", [(0, WORD, AF_UNIX)], ALLOW))
    else:  # A datagram pair could send to any socket file.
        rules += [("socketpair", [(1, SOCKET_TYPE, kind)], ALLOW) for kind in (SOCK_STREAM, SOCK_SEQPACKET)]
        rules.append(("socketpair", [], DENY))
    return [*rules, ("socket", [], DENY)]


@functools.cache
def compile_filter(namespaces: bool, landlock: int) -> "ctypes.Array[ctypes.c_char]":
    program = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, NATIVE_ABI), (RETURN, 0, 0, ABSENT)]
    program += [(LOAD, 0, 0, 0), (IF_AT_LEAST, 0, 1, X32_CALLS), (RETURN, 0, 0, ABSENT)]
    for call, conditions, action in _rules(namespaces, landlock):
        tests = [(0, WORD, SYSCALLS[call]), *((16 + 8 * argument, mask, value) for argument, mask, value in conditions)]
        block = [(RETURN, 0, 0, action)]
        for offset, mask, value in reversed(tests):
            block = [(LOAD, 0, 0, offset), (AND, 0, 0, mask), (IF_EQUAL, 0, len(block), value), *block]
        program += block
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, (RETURN, 0, 0, ALLOW)])
    return ctypes.create_string_buffer(code, len(code))


def enforce(namespaces: bool, landlock: int) -> list[int]:
    """Returns the descriptor, if any, on which the supervisor must `answer_socket_call`."""
    code = compile_filter(namespaces, landlock)
    asks = not namespaces and landlock >= ABI_TCP
    listener = syscall("seccomp", 1, 8 if asks else 0, struct.pack("HP", len(code) // 8, ctypes.addressof(code)))
    return [listener] if asks else []


def answer_socket_call(listener: int) -> None:
    """Give the caller a TCP socket that is tied to loopback for good: Landlock limits ports, but not hosts."""
    with contextlib.suppress(OSError):  # The caller may have died meanwhile.
        call_id, family, kind = struct.unpack_from("Q24xQQ", fcntl.ioctl(listener, RECEIVE, bytes(80)))
        try:
            with socket.socket(family & WORD, SOCK_STREAM | kind & socket.SOCK_NONBLOCK) as tcp:
                tcp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                fcntl.ioctl(listener, ADD_FD, struct.pack("QIIII", call_id, 2, tcp.fileno(), 0, kind & os.O_CLOEXEC))
        except OSError as error:
            fcntl.ioctl(listener, ANSWER, struct.pack("QqiI", call_id, 0, -(error.errno or errno.EACCES), 0))
