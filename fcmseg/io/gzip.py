"""Gzip on all threads, as one ordinary member that every reader takes."""

import struct
from collections.abc import Callable, Sequence
from typing import BinaryIO

from isal import isal_zlib

from fcmseg.core.threads import spans, thread_count, thread_map

# No name and no time stamp, so that equal results are equal files.
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_LEVEL = 1  # of 0 to 3: 0 has fixed codes and doubles a sparse map; 2 and 3 gain under 2 %
_PIECES_PER_THREAD = 16  # compressed pieces held in memory before they are written

Piece = Callable[[], bytes | memoryview]


def write_gzip(stream: BinaryIO, pieces: Sequence[Piece]) -> None:
    """Compress what the `pieces` return, in order. Each is called on the thread that packs it."""
    stream.write(_HEADER)
    checksum = length = 0
    for span in spans(len(pieces), _PIECES_PER_THREAD * thread_count()):
        for packed, piece_checksum, piece_length in thread_map(_deflate, pieces[span]):
            stream.write(packed)
            checksum = isal_zlib.crc32_combine(checksum, piece_checksum, piece_length)
            length += piece_length
    stream.write(_compressor().flush())
    stream.write(struct.pack("<II", checksum, length % 2**32))


def _deflate(piece: Piece) -> tuple[bytes, int, int]:
    # A sync flush ends on a byte without ending the stream, so pieces can be laid end to end.
    data, compressor = piece(), _compressor()
    packed = compressor.compress(data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    return packed, isal_zlib.crc32(data), len(data)


def _compressor() -> "isal_zlib.Compress":
    return isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS)
