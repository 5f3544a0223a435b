"""What is settled when a round begins, and stays as it is for every seat in it."""

from functools import cached_property
from typing import Any

from pydantic import BaseModel

from app.engine.prompt import Layers
from app.review.records.discussion import Discussion
from app.review.records.nodes import ReviewNode
from app.review.workspace.agents import Agent
from app.review.workspace.levels import LOWEST_INLINE, highest
from app.review.workspace.repository_file import Fault
from app.review.workspace.settings import ReviewSettings
from app.source import globs


class Ground(BaseModel):
    head: str
    merge_base: str
    tip: str  # of the base branch, which all rules and guidelines come from
    values: dict[str, Any]
    origins: dict[str, str]
    file_faults: list[Fault]
    agents: list[Agent]
    description: str
    asked_level: str | None = None  # on a pull request, where it adds to the levels in `values`
    discussion: Discussion = Discussion()
    # These depend on the changed paths, which depend on the settings above.
    guidelines: dict[str, str] = {}  # the text of each rule file that applies, by its path
    guideline_scopes: dict[str, list[str]] = {}  # globs of the files that each speaks for
    lessons: dict[int, str] = {}  # those in the prompt, each with the title of the finding that it came from
    has_lessons: bool = True  # in the prompt or not
    layers: Layers = Layers()

    @cached_property
    def settings(self) -> ReviewSettings:
        return ReviewSettings(**self.values)

    def rules_for(self, path: str) -> dict[str, str]:
        """The guidelines that speak for one changed file."""
        scopes = self.guideline_scopes
        return {name: text for name, text in self.guidelines.items() if globs.matches(path, scopes.get(name, "**"))}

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

    def is_minor(self, node: ReviewNode) -> bool:
        """Below its file's level, and so shown only in the check."""
        return node.priority > LOWEST_INLINE[self.level(node.place.path)]

    def agent(self, name: str) -> Agent | None:
        return next((agent for agent in self.agents if agent.name == name), None)
