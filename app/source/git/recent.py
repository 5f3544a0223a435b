"""An in-memory cache of what git was recently asked about objects. An object never changes, so nothing goes stale."""

from collections import OrderedDict
from collections.abc import Hashable

_OVERHEAD_BYTES = 500  # of an entry and its key, so that empty values count too


class Recent:
    """Holds up to about `max_bytes`, and drops the least recently used values first."""

    def __init__(self, max_bytes: int) -> None:
        self._values, self._free = OrderedDict[Hashable, bytes](), max_bytes

    def get(self, key: Hashable) -> bytes | None:
        if key in self._values:
            self._values.move_to_end(key)
        return self._values.get(key)

    def put(self, key: Hashable, value: bytes) -> None:
        if key not in self._values:
            self._values[key] = value
            self._free -= len(value) + _OVERHEAD_BYTES
        while self._free < 0:
            _, oldest = self._values.popitem(last=False)
            self._free += len(oldest) + _OVERHEAD_BYTES
