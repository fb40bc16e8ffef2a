"""The records that every contestant sends."""

import os
import random
from collections import Counter
from functools import cache

from .programs import CACHE

KEY_BYTES = 16
CORPUS_BYTES = 16_000_000
EVENTS = ("view", "click", "cart", "order", "refund")
STATES = ("new", "paid", "sent", "done")


class Corpus:
    """A file of fixed-size records, a 16-byte key and then a JSON-like value each. About 16 MB by default."""

    def __init__(self, value_bytes: int, count: int | None = None) -> None:
        count = count or CORPUS_BYTES // (KEY_BYTES + value_bytes)
        rng, data = random.Random(1), bytearray()
        self._sums, self._keys = [0], []
        for index in range(count):
            key, value = b"user-%011d" % rng.randrange(1_000_000), b""
            while len(value) < value_bytes:
                value += _event(rng, index)
            value = value[:value_bytes]
            data += key + value
            self._keys.append(key)
            self._sums.append(self._sums[-1] + (_tail(key) ^ _tail(value)) + value_bytes)
        self.path = CACHE / f"corpus-{value_bytes}-{count}"
        # Another run may be reading the file.
        draft = CACHE / f"corpus-{os.getpid()}.new"
        draft.write_bytes(data)
        draft.replace(self.path)

    def checksum(self, records: int) -> int:
        """The checksum of so many records, taken in order and starting over at the end."""
        cycles, rest = divmod(records, len(self._sums) - 1)
        return (cycles * self._sums[-1] + self._sums[rest]) % (1 << 64)

    def checksum_of_counts(self, records: int) -> int:
        """The same, with each value replaced by the count of its key so far, in 8 big-endian bytes."""
        cycles, rest = divmod(records, len(self._keys))
        totals = Counter(self._keys[:rest])
        totals.update({key: times * cycles for key, times in Counter(self._keys).items()})
        counts = [_tail(count.to_bytes(8, "big")) for count in range(1, max(totals.values()) + 1)]
        tails = ((_tail(key), total) for key, total in totals.items())
        return sum((key ^ count) + 8 for key, total in tails for count in counts[:total]) % (1 << 64)


@cache
def corpus(value_bytes: int, count: int | None = None) -> Corpus:
    return Corpus(value_bytes, count)


def _event(rng: random.Random, index: int) -> bytes:
    return (
        f'{{"ts":{1700000000000 + index * 7},"event":"{rng.choice(EVENTS)}","state":"{rng.choice(STATES)}",'
        f'"currency":"EUR","cents":{rng.randrange(10_000)},"sku":{rng.randrange(100_000)}}}'
    ).encode()


def _tail(data: bytes) -> int:
    return int.from_bytes(data[-8:], "little")
