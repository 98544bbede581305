"""Gzip on all threads, as one ordinary member that every reader takes."""

import struct
from collections.abc import Callable, Sequence
from typing import BinaryIO

from isal import isal_zlib

from fcmseg.core.threads import spans, thread_count, thread_map

# With no name and no time stamp.
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_LEVEL = 1  # of 0 to 3: 0 has fixed codes and doubles a sparse map; 2 and 3 gain under 2 %
_PIECES_PER_THREAD = 16  # compressed pieces held in memory before they are written

Piece = Callable[[], bytes | memoryview]


class GzipWriter:
    """Compresses pieces side by side. ISA-L may pack equal pieces into different bytes."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._checksum = self._length = 0
        stream.write(_HEADER)

    def write(self, pieces: Sequence[Piece]) -> None:
        """Append what the `pieces` return. Each is called on the thread that compresses it."""
        for span in spans(len(pieces), _PIECES_PER_THREAD * thread_count()):
            for packed, checksum, length in thread_map(_deflate, pieces[span]):
                self._stream.write(packed)
                self._checksum = isal_zlib.crc32_combine(self._checksum, checksum, length)
                self._length += length

    def finish(self) -> None:
        self._stream.write(_compressor().flush())
        self._stream.write(struct.pack("<II", self._checksum, self._length % 2**32))


def _deflate(piece: Piece) -> tuple[bytes, int, int]:
    # A sync flush ends on a byte without ending the stream, so pieces can be laid end to end.
    data, compressor = piece(), _compressor()
    packed = compressor.compress(data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    return packed, isal_zlib.crc32(data), len(data)


def _compressor() -> "isal_zlib.Compress":
    return isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS)
