"""Carries connections to the gateway: out of a sandbox's private network, and from one node to another."""

import contextlib
import select
import socket
import threading
from collections.abc import Iterator

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 64

Address = tuple[str, int]


def start_relay(port: int) -> socket.socket:
    """Returns the door by which the sandbox's supervisor hands out its listener. The relay ends with the sandbox."""
    ours, door = socket.socketpair(type=socket.SOCK_SEQPACKET)
    threading.Thread(target=_accept, args=(ours, (LOOPBACK, port), []), daemon=True).start()
    return door


@contextlib.contextmanager
def forwarded(address: Address, errors: list[OSError]) -> Iterator[int]:
    """A loopback port that leads to `address`, since a sandbox can reach nothing else. Failures go into `errors`."""
    if address[0] == LOOPBACK:
        yield address[1]
        return
    ours, door = socket.socketpair(type=socket.SOCK_SEQPACKET)
    threading.Thread(target=_accept, args=(ours, address, errors), daemon=True).start()
    with door, socket.create_server((LOOPBACK, 0)) as listener:
        socket.send_fds(door, [b"."], [listener.fileno()])
        yield listener.getsockname()[1]


def _accept(door: socket.socket, address: Address, errors: list[OSError]) -> None:
    with door:
        _, fds, _, _ = socket.recv_fds(door, 1, 1)
        if not fds:
            return
        free = threading.Semaphore(MAX_CONNECTIONS)
        with socket.socket(fileno=fds[0]) as listener:
            poller = select.poll()
            poller.register(listener, select.POLLIN)
            poller.register(door, select.POLLIN)
            while door.fileno() not in dict(poller.poll()):
                inside, _ = listener.accept()
                if free.acquire(blocking=False):
                    threading.Thread(target=_connect, args=(inside, address, errors, free), daemon=True).start()
                else:
                    inside.close()


def _connect(inside: socket.socket, address: Address, errors: list[OSError], free: threading.Semaphore) -> None:
    with inside:
        try:
            with socket.create_connection(address) as outside:
                replies = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
                replies.start()
                _copy(inside, outside)
                replies.join()
        except OSError as error:
            errors[:] = [error]  # Before the agent can notice.
    free.release()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
