"""What each stage stores."""

from typing import Literal

from pydantic import BaseModel

REVIEWERS = {"quorum": "Quorum", "plain": "Plain agent"}


class Finding(BaseModel):
    priority: Literal["p0", "p1", "p2", "p3"]
    location: str
    text: str


class Usage(BaseModel):
    calls: int = 0
    input_tokens: int = 0  # cached ones included
    cache_read_tokens: int = 0
    output_tokens: int = 0

    @property
    def bill(self) -> float:
        """In uncached input tokens, at the ratios of the large providers' prices."""
        return self.input_tokens - 0.9 * self.cache_read_tokens + 5 * self.output_tokens


class Review(BaseModel):
    findings: list[Finding]  # after the last push
    usage: list[Usage]  # of each push
    incomplete: str = ""  # the reason, if it is


class Defect(BaseModel):
    findings: list[int]  # positions in the judgement's list, from 1
    title: str
    evidence: str
    ran: bool
    kind: Literal["serious", "minor", "intended", "false"]


class Judgement(BaseModel):
    findings: list[tuple[str, Finding]]  # each with its reviewer
    defects: list[Defect]
