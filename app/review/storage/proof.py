"""A finding's proof: a script that exits 0 where the code is right, and how its latest trial went."""

from pydantic import BaseModel

from app.source.sandbox.proving.results import Trial


class Proof(BaseModel):
    script: str
    trial: Trial | None = None
    # What that trial was of.
    head: str = ""
    base: str = ""
    suggestion: str | None = None
    other_dependencies: bool = False  # the head's lock files differ from those of the environment
    not_run: str = ""  # why the latest attempt gave no trial
    has_reproduced: bool = False  # at this head or an earlier one
    unrelated: bool = False  # the lead found that it fails for another reason than the finding's

    @property
    def reproduced(self) -> bool:
        return self.trial is not None and self.trial.reproduced and not self.unrelated

    def still_fails(self, head: str) -> bool:
        fails = self.trial is not None and self.trial.fails_on_head
        return self.has_reproduced and not self.unrelated and self.head == head and fails
