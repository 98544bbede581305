"""How many voxels hold each pair of labels, in one pass whatever the number of labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from fcmseg.core.jit import kernel
from fcmseg.core.threads import spans, thread_map

Tally = tuple[np.ndarray, np.ndarray]  # keys, and the count of each

# Bytes of labels per task. Larger tasks spend less in Python, smaller ones share out more evenly.
_TASK = 1 << 21
# Labels below 2 ** _BITS are counted 64 voxels at a time. That work grows as 4 ** _BITS.
_BITS = 3
# 64-bit words in a row of bit masks, which sets a block of 8 kB that stays in the L1 cache.
_ROW = 128
_BLOCK = 64 * _ROW
_LOW_BITS = np.uint64(0x0101010101010101)
# Pairs that are counted in place. Any more are still counted, but cost a sort.
_SLOT_BITS = 12


def count_pairs(first: np.ndarray, second: np.ndarray) -> Tally:
    """Count the pairs in two flat arrays of labels. `split_keys` gives the labels of each key."""

    def count(span: slice) -> Tally:
        one, other = (_read_only(labels[span], np.int32) for labels in (first, second))
        keys, counts = np.empty((2, (1 << _SLOT_BITS) + one.size), np.int64)
        seen = np.flatnonzero(counts[: _count_by_runs(one, other, keys, counts)])
        return keys[seen], counts[seen]

    return add_tallies(thread_map(count, spans(first.size, _TASK // 8)))


def count_small_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The counts as a table, several times faster; None unless every value is one of 0 to 7.

    The count of (0, 0) is too high, by the zeros that fill the last block.
    """
    tables = []

    def count(span: slice) -> bool:
        table = np.zeros((1 << _BITS, 1 << _BITS), np.int64)
        tables.append(table)
        one, other = _as_words(first[span]), _as_words(second[span])
        masks = np.empty((2, 1 << _BITS, _ROW), np.uint64)
        return one is not None and other is not None and _count_by_masks(one, other, masks, table)

    whole = first.size - first.size % _BLOCK
    tasks = spans(whole, _TASK // max(first.itemsize, second.itemsize))
    small = count(slice(whole, None)) and all(thread_map(count, tasks))
    return np.sum(tables, axis=0) if small else None


def join_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.astype(np.int64) << 32) | second.astype(np.uint32)


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys.astype(np.int32).astype(np.int64)


def add_tallies(tallies: Iterable[Tally]) -> Tally:
    """Sum the counts of equal keys. The keys come sorted, without those that count nothing."""
    nothing = np.zeros(0, np.int64)
    keys, counts = map(np.concatenate, zip((nothing, nothing), *tallies, strict=True))
    seen = counts > 0
    distinct, places = np.unique(keys[seen], return_inverse=True)
    return distinct, np.bincount(places, counts[seen]).astype(np.int64)


def _as_words(labels: np.ndarray) -> np.ndarray | None:
    """Eight labels to a word, in whole blocks; None if any is not a byte's value."""
    if labels.itemsize > 1:
        wide = _read_only(labels, labels.dtype.newbyteorder("="))
        labels = np.empty(wide.size, np.uint8)
        if not _narrow(wide, labels):
            return None
    if missing := -labels.size % _BLOCK:
        labels = np.concatenate([labels, np.zeros(missing, labels.dtype)])
    return _read_only(labels, np.uint8).view(np.uint64)


def _read_only(array: np.ndarray, dtype: Any) -> np.ndarray:
    """Numba would compile a second kernel for an array that differs only in being writable."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _ctpop(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


_count_ones: Any = intrinsic(_ctpop)


@kernel
def _narrow(wide: Any, narrow: Any) -> bool:
    """Copy into bytes, and tell whether that lost nothing. One pass, since memory is the limit."""
    lost = False
    for i in range(wide.size):
        value = wide[i]
        byte = np.int32(value if 0 <= value <= 255 else 0)
        narrow[i] = byte
        lost |= byte != value
    return not lost


@kernel
def _count_by_masks(first: Any, second: Any, masks: Any, table: Any) -> bool:
    """Turn each block into one bit mask per label, and count the bits that two masks share."""
    for start in range(0, first.size, 8 * _ROW):
        first_top = second_top = np.int64(0)
        for side in range(2):
            words = (second if side else first)[start:]
            seen = np.uint64(0)
            for i in range(_ROW):
                ones = twos = fours = np.uint64(0)
                for shift in range(8):
                    word = words[shift * _ROW + i]
                    seen |= word
                    ones |= (word & _LOW_BITS) << np.uint64(shift)
                    twos |= (word >> np.uint64(1) & _LOW_BITS) << np.uint64(shift)
                    fours |= (word >> np.uint64(2) & _LOW_BITS) << np.uint64(shift)
                for label in range(1 << _BITS):
                    masks[side, label, i] = (
                        (ones if label & 1 else ~ones)
                        & (twos if label & 2 else ~twos)
                        & (fours if label & 4 else ~fours)
                    )
            top = np.int64(0)  # no label in the block is larger
            for shift in range(0, 64, 8):
                top |= np.int64(seen) >> shift & 255
            if top >> _BITS:
                return False
            first_top, second_top = second_top, top
        for row in range(first_top + 1):
            for column in range(second_top + 1):
                shared = 0
                for i in range(_ROW):
                    shared += _count_ones(np.int64(masks[0, row, i] & masks[1, column, i]))
                table[row, column] += shared
    return True


@kernel
def _count_by_runs(first: Any, second: Any, keys: Any, counts: Any) -> int:
    """Add each run of one pair to that pair's slot, after moving any other pair to the end."""
    used = 1 << _SLOT_BITS
    for empty in range(used):
        keys[empty] = counts[empty] = 0
    start, size = np.uint64(0), np.uint64(first.size)
    while start < size:
        one, other = first[start], second[start]
        end = start + np.uint64(1)
        while end < size and first[end] == one and second[end] == other:
            end += np.uint64(1)
        key = np.int64(one) << 32 | np.int64(np.uint32(other))
        slot = key * 0x61C8864680B583EB >> (64 - _SLOT_BITS) & ((1 << _SLOT_BITS) - 1)
        if keys[slot] != key:
            keys[used], counts[used] = keys[slot], counts[slot]
            keys[slot], counts[slot] = key, 0
            used += 1
        counts[slot] += np.int64(end - start)
        start = end
    return used
