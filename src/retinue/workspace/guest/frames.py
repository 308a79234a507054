"""What the host and the supervisor send each other, over its standard input and output.

A frame is a kind, the number of a shell or of a connection, and some bytes.
"""

import struct
from enum import IntEnum

HEADER = struct.Struct(">BII")
CHUNK = 2**18  # The most in one DATA frame. The next waits for its ACK, so nothing piles up.


class Kind(IntEnum):
    START = 1  # The settings, as JSON. It comes back empty, once they are in force.
    END = 2
    RUN = 3  # A command, for a shell that is started if need be.
    STOP = 4  # End a shell, and its jobs.
    DONE = 5  # A line of JSON about a command, and then its output.
    EXCEEDED = 6  # The name of a quota. The sandbox then ends.
    OPEN = 7  # A command has connected to the proxy.
    DATA = 8  # Empty at the end of one direction.
    ACK = 9
    CLOSE = 10


def frame(kind: Kind, number: int = 0, data: bytes = b"") -> bytes:
    return HEADER.pack(kind, number, len(data)) + data
