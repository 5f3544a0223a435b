"""The commits, settings, agents and prompt that a round fixes as it begins."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from app.engine.task import Layers
from app.review.storage.findings import Finding
from app.review.storage.links import Link
from app.review.workspace.agents import LEAD, Agent
from app.review.workspace.levels import LOWEST_INLINE, highest
from app.review.workspace.repository_file import Fault
from app.review.workspace.settings import Ignored, ReviewSettings
from app.source import globs


def text_digest(name: str, text: str) -> str:
    return hashlib.sha256(f"{name}\n{text}".encode()).hexdigest()[:16]


class Issue(BaseModel):
    name: str  # "#12", or "owner/repository#12"
    text: str
    closes: bool  # the description says that the pull request closes it


class Remark(BaseModel):
    author: str
    place: str = ""  # "path:line", in a thread on the diff
    resolved: bool = False
    text: str


class Discussion(BaseModel):
    """What people have written about a pull request, apart from its description."""

    issues: list[Issue] = []
    remarks: list[Remark] = []  # oldest first


class Rules(BaseModel):
    head: str
    merge_base: str
    tip: str  # of the base branch, which all rules and guidelines come from
    values: dict[str, Any]
    origins: dict[str, str]
    ignored: list[Ignored] = []
    file_faults: list[Fault]
    file_known: bool = True  # False if the repository file is invalid, and no earlier valid one is known
    rule_files: list[str] = []  # the paths of all the base branch's guidelines and .gitattributes
    files_digest: str = ""  # of those
    stored_digest: str = ""  # of the settings that are in no such file, if the change edits one and may uncover them
    agents: list[Agent]
    description: str
    asked_level: str | None = None  # where it adds to the levels in `values`
    discussion: Discussion = Discussion()
    linked: list[Link] = []
    # These depend on the changed paths, which depend on the settings above.
    guidelines: dict[str, str] = {}  # the text of each rule file that applies, by its path
    guideline_scopes: dict[str, list[str]] = {}  # globs of the files that each applies to
    guideline_digests: dict[str, str] = {}  # by path; they outlast the retention of the texts
    lessons: dict[int, str] = {}  # those in the prompt, each with the title of the finding that it came from
    has_lessons: bool = True  # in the prompt or not
    layers: Layers = Layers()

    @cached_property
    def settings(self) -> ReviewSettings:
        return ReviewSettings(**self.values)

    @cached_property
    def digests(self) -> dict[str, str]:
        """By name, a digest of each text that the maintainers can put into a prompt."""
        settings = self.settings
        texts = {"instructions": settings.instructions, "language": settings.language}
        texts |= {f"path {glob}": text for glob, text in settings.path_instructions.items()}
        texts |= {"notes": settings.environment.notes} if settings.environment.notes else {}
        texts |= {f"agent {agent.name}": agent.profile for agent in self.agents}
        files = {f"file {path}": digest for path, digest in self.guideline_digests.items()}
        return {name: text_digest(name, text) for name, text in texts.items()} | files

    @cached_property
    def general_digests(self) -> set[str]:
        """Of the texts that apply to every file."""
        return {self.digests["instructions"], self.digests["language"]}

    def digests_for(self, path: str) -> set[str]:
        """Of the texts that apply to one changed file."""
        by_path = (f"path {glob}" for glob in self.settings.path_instructions if globs.matches(path, [glob]))
        files = (f"file {name}" for name in self.guideline_digests if self._applies_to(name, path))
        return self.general_digests | {self.digests[name] for name in (*by_path, *files)}

    def prompt_digests(self, agent: str, paths: Sequence[str]) -> list[str]:
        """Of all that an agent may be told on a change to these files."""
        by_path = (f"path {glob}" for glob in self.instructions_for(paths))
        files = (f"file {name}" for name in self.guideline_digests)
        general = self.digests.keys() & {"instructions", "language", "notes"}
        return [self.digests[name] for name in (*sorted(general), f"agent {agent}", *by_path, *files)]

    def instructions_for(self, paths: Sequence[str]) -> dict[str, str]:
        every = self.settings.path_instructions.items()
        return {glob: text for glob, text in every if any(globs.matches(path, [glob]) for path in paths)}

    def guidelines_for(self, path: str) -> list[str]:
        return [name for name in self.guidelines if self._applies_to(name, path)]

    def _applies_to(self, guideline: str, path: str) -> bool:
        return globs.matches(path, self.guideline_scopes.get(guideline, "**"))

    @property
    def readable_links(self) -> list[Link]:
        return [link for link in self.linked if not link.refusal]

    @property
    def usual_level(self) -> str:
        """Of a file that has none of its own."""
        return highest(self.settings.level, self.asked_level or self.settings.level)

    def levels(self, path: str) -> tuple[str, str]:
        """The one that is configured for a file, and the one that was asked for, or else the same again."""
        by_path = reversed(self.settings.path_levels.items())
        configured = next((level for glob, level in by_path if globs.matches(path, [glob])), self.settings.level)
        return configured, self.asked_level or configured

    def level(self, path: str) -> str:
        return highest(*self.levels(path))

    def is_minor(self, finding: Finding) -> bool:
        """Below its file's level, and so shown only in the check."""
        return finding.priority > LOWEST_INLINE[self.level(finding.place.path)]

    @property
    def specialists(self) -> list[str]:
        """The agents that a reviewer can ask for."""
        return [agent.name for agent in self.agents if agent.name not in (LEAD, "engineer")]

    def agent(self, name: str) -> Agent | None:
        return next((agent for agent in self.agents if agent.name == name), None)
