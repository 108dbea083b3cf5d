"""Runs inside a container, on our own Python: listens on the gateway's port there, and hands the listener out."""

import socket
import sys


def main(port: str, door: str) -> None:
    with socket.create_server(("127.0.0.1", int(port))) as listener, socket.socket(socket.AF_UNIX) as outside:
        outside.connect(door)
        socket.send_fds(outside, [b"."], [listener.fileno()])


if __name__ == "__main__":
    main(*sys.argv[1:])
