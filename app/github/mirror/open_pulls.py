"""The pull requests that are open on GitHub, for a person to pick from."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import AliasPath, BaseModel, Field

from app.github.api.client import GitHub, GitHubError
from app.github.host import Where
from app.review.workspace.workspaces import Repository


class OpenPull(BaseModel):
    number: int
    title: str
    state: str
    draft: bool = False
    author: str = Field("ghost", validation_alias=AliasPath("user", "login"))
    updated_at: datetime

    def matches(self, words: str) -> bool:
        words = words.casefold()
        return words in self.title.casefold() or words.lstrip("#@") in (self.author.casefold(), str(self.number))


@dataclass(frozen=True)
class Found:
    pulls: list[tuple[Repository, OpenPull]]  # the last updated first
    failures: list[tuple[Repository, GitHubError]]


async def latest(github: GitHub, workspace_id: int, repositories: Sequence[Repository], words: str, most: int) -> Found:
    """Lists up to `most` from each repository that have `words` in their title, or as their author or number."""
    found = Found([], [])

    async def ask(repository: Repository) -> None:
        api, wanted = Where.within(workspace_id, repository).api(github), most
        try:
            async for listed in api.pages("/pulls", sort="updated", direction="desc"):
                if (pull := OpenPull(**listed)).matches(words):
                    found.pulls.append((repository, pull))
                    wanted -= 1
                if not wanted:
                    break
        except GitHubError as error:
            found.failures.append((repository, error))

    await asyncio.gather(*map(ask, repositories))
    found.pulls.sort(key=lambda pair: (pair[1].updated_at, pair[0].id), reverse=True)
    return found
