"""Who has to read what."""

import hashlib
from collections.abc import Collection
from functools import cached_property

from pydantic import BaseModel

from app.source import globs


class Assignment(BaseModel):
    """What one agent has to have read before a head can pass."""

    agent: str
    scope: str | None = None  # one glob, or several with commas between them
    brief: str | None = None
    paths: list[str] | None = None  # where only some files call for this agent
    reason: str | None = None  # why a specialist joins, once the others have read
    asked_by: str | None = None  # the reviewer who asked for that specialist
    quick: bool = False  # the `light` level's reading
    second_pass: bool = False  # it is shown nothing of the first

    @cached_property
    def reader(self) -> str:
        """The name under which its readings count. Reading with another brief is another reading."""
        if self.brief:
            return f"{self.agent}#{digest([self.brief])[:8]}"
        return self.agent + ("#quick" if self.quick else "#second" if self.second_pass else "")

    def is_met_by(self, readers: Collection[str]) -> bool:
        """A full reading also counts as a quick one."""
        return self.reader in readers or (self.quick and self.agent in readers)

    @cached_property
    def _paths(self) -> set[str]:
        return set(self.paths or ())

    @cached_property
    def _globs(self) -> list[str]:
        return globs.of_scope(self.scope or "")

    def covers(self, path: str, old_path: str | None = None) -> bool:
        """A file that is moved out of the scope is still in it."""
        in_scope = not self.scope or any(globs.matches(each, self._globs) for each in (path, old_path) if each)
        return in_scope and (self.paths is None or path in self._paths)


def digest(keys: list[str]) -> str:
    return hashlib.sha256("\0".join(sorted(keys)).encode()).hexdigest()[:24]
