"""The MCP server that a harness starts: `bridge.py SOCKET` joins its stdio to the socket.

It is run as a script with no site packages, so it imports only the standard library.
"""

import os
import socket
import sys
import threading


def send_input(connection: socket.socket) -> None:
    while data := os.read(0, 2**16):
        connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        threading.Thread(target=send_input, args=(connection,), daemon=True).start()
        while data := connection.recv(2**16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
