"""What people have written about a pull request, apart from its description."""

from pydantic import BaseModel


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
    issues: list[Issue] = []
    remarks: list[Remark] = []  # oldest first
