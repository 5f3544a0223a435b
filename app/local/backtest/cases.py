"""Chooses a back-test's cases, with no model: the regressions and recent merges in a git history."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, StringConstraints, TypeAdapter, ValidationError

from app.local import terminal
from app.source.formats.exempt import is_source
from app.source.git.clone import Clone, masked_output
from app.store.errors import Refused, causes

DEFAULT_LIMIT = 20
PACE_DAYS = 90
MOST_CHARACTERS = 10_000  # of a message
QUICK_SECONDS = 14 * 86_400
MOST_BLAMED_FIXES, MOST_BLAMED_LINES, BLAMES_AT_ONCE = 100, 10, 4

_HASH = r"(?:https?://\S+/commit/)?(?P<hash>[0-9a-f]{7,40})"
_PULL = r"(?:(?P<slug>[\w.-]+/[\w.-]+)?#|https?://\S+/(?P<url_slug>[\w.-]+/[\w.-]+)/pull/)(?P<number>\d+)"
_NAME = re.compile(rf"(?:(?:the )?(?:commits?|prs?|pull requests?) )?[(`<\[]?(?:{_HASH}|{_PULL})\b", re.IGNORECASE)
_ONE = re.sub(r"\?P<\w+>", "?:", _NAME.pattern)
_NAMED = rf"(?P<names>{_ONE}(?:[)`>\]]*(?:, ?| )(?:and |& )?{_ONE}){{0,20}})"
_QUOTED_SUBJECT = re.compile(r'(?<=[0-9a-f]{7}) \(".{0,200}?"\)')
_FAULT = r"(?:regressions?|bugs?|crash|panic|leak|race|deadlock|breakage)"
_CAUSES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\bfixe[sd](?: commits?)?:? (?=`?{_HASH}){_NAMED}",  # with a number in its place, this names an issue
        rf"\b(?:regressed|broken|broke)(?: \w+)? (?:by|in|since|with|after) {_NAMED}",
        rf"(?<!prevent )(?<!avoid )\bregressions? (?:from|since|after|of|in|due to) {_NAMED}",
        rf"(?:\b(?:this|it) (?:was|is)|\.) caused by {_NAMED}",
        rf"^[^.]*\bfix.*?(?:\b(?:this|it) was|\.) introduced (?:by|in) {_NAMED}",
        rf"\b{_FAULT}\b[^.]{{0,60}}? (?:introduced|caused) (?:by|in|with) {_NAMED}",
        rf"(?<![^ (]){_NAMED}[)`>\],]* (?:\w+ )?(?:broke|regressed|(?:introduced|caused) (?:\w+ ){{1,2}}{_FAULT})\b",
    )
]
_LINKED = re.compile(r"/([\w.-]+)/(?:pull|issues)/\d")
_HINT = re.compile(r"#\d|/pull/|[0-9a-f]{7}")
_REVERT = re.compile(rf"\brevert(?:s|ing)?:? {_NAMED}", re.IGNORECASE)
_REVERT_REASON = re.compile(r"\b(?:regress(?:ed|es|ions?)|broke|breaks|crash(?:es)?|segfaults?|panics?|deadlocks?)\b")
_MERGED = re.compile(r"^Merge pull request #(\d+)|\(#(\d+)\)$")
_PULLED = re.compile(r"Merge (?:remote-tracking |branch '\S+' of )")  # as `git pull` writes it
_FIX = re.compile(r"\bfix(?:e[sd])?\b", re.IGNORECASE)
_COSMETIC = re.compile(r"\b(?:typos?|whitespace|trailing space|indentation|comments?|cosmetics?|unused)\b", re.I)
_NOT_PRODUCT = re.compile(r"(?i)(^|/)(\.\w+|ci|docs?|tests?|scripts|examples?)/|[_.](test|spec)\.|\.(toml|json|ya?ml)$")


Ref = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Defect(BaseModel):
    fixed_by: Ref
    fix: str = ""  # the fix's subject
    description: str = ""  # for the judge, if someone has written one
    sure: bool = True  # false if only blame suggests it


class Case(BaseModel):
    base: Ref
    head: Ref
    title: str = ""
    defects: list[Defect]  # none in an ordinary merge


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: list[str]
    time: int
    author: str
    message: str
    age: int  # its index in the log, which is always greater than its children's

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()

    @property
    def is_pull_request(self) -> bool:
        return bool(_MERGED.search(self.subject)) or (len(self.parents) > 1 and not _PULLED.match(self.subject))

    @property
    def is_fix(self) -> bool:
        return bool(_FIX.search(self.subject)) and not _COSMETIC.search(self.subject)


@dataclass(frozen=True)
class Merges:
    """The pull requests of the last PACE_DAYS."""

    cases: list[Case]  # latest first
    per_month: float
    direct_commits: int
    guessed: bool  # no commit names a pull request, so the direct ones stand for them


class History:
    def __init__(self, clone: Clone, commits: list[Commit], names: set[str]) -> None:
        self.clone, self.commits, self._names = clone, commits, names
        self._by_prefix: dict[str, list[Commit]] = defaultdict(list)
        self._by_number: dict[str, Commit] = {}
        for commit in commits:
            self._by_prefix[commit.sha[:7]].append(commit)
            if merged := _MERGED.search(commit.subject):
                self._by_number[merged[1] or merged[2]] = commit  # the oldest, since a revert may repeat the number

    @classmethod
    async def read(cls, clone: Clone, ref: str) -> "History":
        options = ("-z", "--date-order", "--format=%H%n%P%n%ct%n%ae%n%B")
        commits = []
        for age, entry in enumerate((await clone.git("log", *options, await clone.commit(ref))).split("\0")[:-1]):
            sha, parents, time, author, message = entry.split("\n", 4)
            commits.append(Commit(sha, parents.split(), int(time or 0), author, message, age))
        urls = await clone.git("config", "--get-regexp", r"^remote\..*\.url$", optional=True)
        names = set(re.findall(r"(?m)([^/:\s]+?)(?:\.git)?/?$", urls.lower()))
        # A clone may have no remote, or a renamed one, so the repository that messages link to most counts too.
        linked = Counter(name.lower() for commit in commits for name in _LINKED.findall(commit.message))
        return cls(clone, commits, names | {name for name, _ in linked.most_common(1)})

    async def regressions(self, blame: bool) -> list[Case]:
        """Returns the regressions that a message names, and then those that blame suggests, each latest first."""
        named = [(cause, fix) for fix in self.commits for cause in self._causes(fix)]
        code = await self._code_changed([commit for pair in named for commit in pair])
        found = [(cause, fix, True) for cause, fix in named if code[cause.sha] and code[fix.sha]]
        if len(found) < len(named):
            terminal.progress(f"Left out {len(named) - len(found)} whose cause or fix changes no product code.")
        if blame:
            found += await self._blamed({fix.sha for _, fix in named})
        cases: dict[str, Case] = {}
        for cause, fix, sure in sorted(found, key=lambda each: (not each[2], each[0].age)):
            case = cases.setdefault(cause.sha, _case([cause]))
            case.defects.append(Defect(fixed_by=fix.sha, fix=masked_output(fix.subject), sure=sure))
        return list(cases.values())

    def merges(self) -> Merges:
        line, by_sha = [], {commit.sha: commit for commit in self.commits}
        commit, since = self.commits[0], self.commits[0].time - PACE_DAYS * 86_400
        while commit.parents and commit.time > since:
            line.append(commit)
            commit = by_sha[commit.parents[0]]
        named = [_case([commit]) for commit in line if commit.is_pull_request]
        # A pull request that was rebased leaves no mark, but its commits share their author and commit time.
        cases = named or [_case(list(commits)) for _, commits in groupby(line, lambda each: (each.time, each.author))]
        days = max(1, (self.commits[0].time - max(commit.time, since)) / 86_400)
        return Merges(cases, len(cases) * 30 / days, len(line) - len(named), guessed=not named)

    def _causes(self, fix: Commit) -> list[Commit]:
        if not _HINT.search(fix.message):
            return []
        opening, _, body = fix.message[:MOST_CHARACTERS].partition("\n\n")
        text = _QUOTED_SUBJECT.sub("", " ".join(f"{_MERGED.sub('', opening.strip())}. {body}".split()))
        named = [cause for pattern in _CAUSES for cause in self._all_named(pattern, text)]
        named += [cause for cause in self._all_named(_REVERT, text) if _reverts_a_fault(fix, cause)]
        return list({cause.sha: cause for cause in named if cause.parents and cause.age > fix.age}.values())

    def _all_named(self, pattern: re.Pattern[str], text: str) -> list[Commit]:
        names = (name for found in pattern.finditer(text) for name in _NAME.finditer(found["names"]))
        return [commit for name in names if (commit := self._named(name.groupdict()))]

    def _named(self, parts: dict[str, str | None]) -> Commit | None:
        if sha := (parts["hash"] or "").lower():
            matches = [commit for commit in self._by_prefix.get(sha[:7], []) if commit.sha.startswith(sha)]
            return matches[0] if len(matches) == 1 else None
        repository = (parts["slug"] or parts["url_slug"] or "").lower().rpartition("/")[2]
        is_elsewhere = repository and self._names and repository not in self._names
        return None if is_elsewhere else self._by_number.get(parts["number"] or "")

    async def _code_changed(self, commits: list[Commit]) -> dict[str, set[str]]:
        """Returns the product's source files that each commit changes."""
        pairs = "".join({f"{commit.sha} {commit.parents[0]}\n" for commit in commits})
        listed = await self.clone.git("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames", stdin=pairs)
        code: dict[str, set[str]] = {commit.sha: set() for commit in commits}
        for word in listed.split("\0"):
            if word in code:
                paths = code[word]
            elif is_source(word) and not _NOT_PRODUCT.search(word):
                paths.add(word)
        return code

    async def _blamed(self, named: set[str]) -> list[tuple[Commit, Commit, bool]]:
        fixes = [c for c in self.commits if len(c.parents) == 1 and c.sha not in named and c.is_fix][:MOST_BLAMED_FIXES]
        code = await self._code_changed(fixes)
        slots = asyncio.Semaphore(BLAMES_AT_ONCE)

        async def blame(fix: Commit, path: str) -> tuple[Commit, Commit, bool] | None:
            """Finds the commit that wrote all the lines which a small fix replaces, if there is just one."""
            async with slots:
                diff = await self.clone.git("diff-tree", "-U0", fix.parents[0], fix.sha, "--", path, optional=True)
                spans = [(start, int(count or 1)) for start, count in re.findall(r"(?m)^@@ -(\d+),?(\d*)", diff)]
                if not 0 < sum(count for _, count in spans) <= MOST_BLAMED_LINES:
                    return None
                ranges = [f"-L{start},+{count}" for start, count in spans if count]
                lines = await self.clone.git("blame", "-w", "-p", *ranges, fix.parents[0], "--", path, optional=True)
            authors = set(re.findall(r"(?m)^[0-9a-f]{40}(?= )", lines))
            cause = self._named({"hash": authors.pop()}) if len(authors) == 1 else None
            return (cause, fix, False) if cause and cause.parents else None

        found = await asyncio.gather(*(blame(fix, *code[fix.sha]) for fix in fixes if len(code[fix.sha]) == 1))
        return [each for each in found if each]


def _reverts_a_fault(revert: Commit, cause: Commit) -> bool:
    """Whether the revert names a fault, or was quick and gives no reason. Many others only undo a decision."""
    if cause.subject.startswith("Revert"):
        return False
    reason = re.sub(r'(?im)^(revert ".*|(this )?reverts \S+( \w+)?\.?|[\w-]+-by: .*)$', "", revert.message).lower()
    return bool(_REVERT_REASON.search(reason)) if reason.strip() else revert.time - cause.time < QUICK_SECONDS


def _case(commits: list[Commit]) -> Case:
    """Makes one case of consecutive commits, given latest first."""
    return Case(base=commits[-1].parents[0], head=commits[0].sha, title=masked_output(commits[0].subject), defects=[])


@dataclass(frozen=True)
class Selection:
    head: str
    file: Path | None
    blame: bool
    limit: int | None
    merges: int


async def read_history(selection: Selection) -> History:
    """Reads the history under its own repository id, so no lesson or finding of `quorum review` applies."""
    return await History.read(await Clone.at(Path.cwd(), purpose="backtest"), selection.head)


async def list_regressions(selection: Selection) -> list[Case]:
    return (await _regressions(await read_history(selection), selection))[: selection.limit]


async def select(history: History, selection: Selection) -> list[Case]:
    """Interleaves regressions and ordinary merges, so that a run which its budget cuts short has some of each."""
    known = await _regressions(history, selection)
    regressions = known[: DEFAULT_LIMIT if selection.limit is None and not selection.file else selection.limit]
    faulty = {case.head for case in known}
    merges = [case for case in history.merges().cases if case.head not in faulty][: selection.merges]
    if not (regressions or merges):
        raise Refused("There is nothing to review. --blame looks for more regressions, and --merges adds merges.")
    positions = [(index / len(cases), case) for cases in (regressions, merges) for index, case in enumerate(cases)]
    return [case for _, case in sorted(positions, key=lambda each: each[0])]


async def _regressions(history: History, selection: Selection) -> list[Case]:
    if selection.file is None:
        if not (found := await history.regressions(selection.blame)):
            cure = "You can write cases for --cases." if selection.blame else "--blame finds less certain ones."
            terminal.progress(f"No regression was found. {cure}")
        return found
    try:
        cases = TypeAdapter(list[Case]).validate_python(json.loads(selection.file.read_bytes()))
    except ValidationError as error:
        where, cause = next(iter(causes(error).items()))
        raise Refused(f"{selection.file} is not a list of cases: at {where or 'the top'}: {cause}.") from None
    except ValueError as error:
        raise Refused(f"{selection.file} is not JSON: {error}.") from None
    merged: dict[tuple[str, str], Case] = {}
    for case in cases:
        case.base, case.head = await history.clone.commit(case.base), await history.clone.commit(case.head)
        if not await history.clone.git("rev-list", "-1", f"{case.base}..{case.head}"):
            raise Refused(f"In {selection.file}, the head {case.head[:7]} adds nothing to its base. Are they swapped?")
        for defect in case.defects:
            defect.fixed_by = await history.clone.commit(defect.fixed_by)
        first = merged.setdefault((case.base, case.head), case)
        first.defects += [defect for defect in case.defects if defect not in first.defects]
    return list(merged.values())
