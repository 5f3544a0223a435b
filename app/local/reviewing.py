"""`quorum review` and `quorum dismiss`, in this process or on the server that QUORUM_SERVER names."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from app.engine.models import variable
from app.local import Options, terminal
from app.review.storage.verdict import MissingWork
from app.source.git.cache import git_cache
from app.source.git.clone import Clone, masked_output
from app.source.git.local import LocalChange, Target, capture
from app.source.secrets.masking import mask
from app.store.errors import Refused
from app.store.settings import Boot

if TYPE_CHECKING:
    from app.local.in_process import LocalReviewer
    from app.local.remote import RemoteReviewer


async def review(boot: Boot, targets: Sequence[Target], options: Options) -> list[dict[str, Any]]:
    results = []
    changes = await _capture(boot, targets)
    async with _reviewer(boot, options) as reviewer:
        for change in changes:
            result = await reviewer.review(change)
            _space_id_file(boot, change.clone, change.branch).write_text(str(result["space_id"]))
            await _place_removed_code(boot, result, change)
            results.append(
                _with_unread_submodules({"branch": change.branch, "base": change.compared_with} | result, change)
            )
    return results


async def estimate(boot: Boot, targets: Sequence[Target], options: Options) -> list[dict[str, Any]]:
    changes = await _capture(boot, targets)
    async with _reviewer(boot, options) as reviewer:
        return [await reviewer.estimate(change) for change in changes]


async def dismiss(boot: Boot, head: str, finding: str, words: Sequence[str]) -> dict[str, Any]:
    """Dismisses a finding of the branch's last review, whichever model and level that had."""
    if not (reason := masked_output(" ".join(words)).strip()):
        raise Refused("Give the reason why the finding is wrong.")
    if re.fullmatch(r"[Ff]\d+,?", words[0]):
        raise Refused("Dismiss one finding at a time. If the reason begins with an id, put it in quotes.")
    clone = await Clone.at(Path.cwd())
    branch = await clone.branch(head)
    if not (last := _space_id_file(boot, clone, branch)).exists():
        raise Refused(f"{branch} has not been reviewed here. Run `quorum review`, or name a branch with --head.")
    async with _reviewer(boot, Options()) as reviewer:
        return await reviewer.dismiss(int(last.read_text()), await clone.user(), finding, reason)


async def _capture(boot: Boot, targets: Sequence[Target]) -> list[LocalChange]:
    clone = await Clone.at(Path.cwd())
    reads_untracked = not all(target.head or target.staged for target in targets)
    is_inside = reads_untracked and boot.data_dir.is_relative_to(clone.root)
    if is_inside and not await clone.git("check-ignore", str(boot.data_dir / "any-file"), optional=True):
        raise Refused(f"Quorum keeps its keys in {boot.data_dir}. Have git ignore that, or change QUORUM_DATA_DIR.")
    loading = asyncio.create_task(asyncio.to_thread(mask, ""))  # loads the secret patterns while git works
    changes = [await capture(git_cache(boot), clone, target) for target in targets]
    await loading
    for change in changes:
        terminal.warn("Untracked, and part of the change", change.loose.untracked)
        terminal.warn("Not read, being repositories of their own", change.loose.repositories)
        terminal.progress(f"Comparing {change.branch} with {change.compared_with}.")
    return changes


async def _place_removed_code(boot: Boot, result: dict[str, Any], change: LocalChange) -> None:
    """Gives each finding on removed code an `at_head`: the place where that code used to be."""
    if not (findings := [finding for finding in result["findings"] if finding["side"] == "base"]):
        return
    from app.source.diff.change import load_change

    diff = await load_change(
        git_cache(boot).path(change.key), change.merge_base, change.head_sha, rules_from=change.base_sha
    )
    for finding in findings:
        path = next((file.path for file in diff.files if file.old_path == finding["path"]), finding["path"])
        hunks = [hunk for hunk in diff.hunks if hunk.path == path and hunk.removed]
        nearest = min(hunks, key=lambda hunk: min(abs(line - finding["start"]) for line in hunk.removed), default=None)
        line = min(nearest.rows[nearest.span.start].head, nearest.end) if nearest else 1
        finding["at_head"] = {"path": path, "start": line, "end": line}


def _reviewer(boot: Boot, options: Options) -> "contextlib.AbstractAsyncContextManager[LocalReviewer | RemoteReviewer]":
    """Imports only the reviewer that is used, so that a client of a server starts quickly."""
    if server := variable("QUORUM_SERVER"):
        from app.local.remote import connect

        return connect(server, variable("QUORUM_TOKEN") or "", git_cache(boot), options)
    from app.local.in_process import open_reviewer

    return open_reviewer(boot, options)


def _space_id_file(boot: Boot, clone: Clone, branch: str) -> Path:
    """Returns the file that holds the space id of the branch's last review."""
    (folder := boot.data_dir / "last-reviews").mkdir(mode=0o700, parents=True, exist_ok=True)
    server = variable("QUORUM_SERVER") or ""
    return folder / hashlib.sha256(repr((clone.id, branch, server)).encode()).hexdigest()[:24]


def _with_unread_submodules(result: dict[str, Any], change: LocalChange) -> dict[str, Any]:
    """Adds uncommitted work in submodules to the missing work. No commit holds it, so it was not reviewed."""
    if not (paths := list(map(masked_output, change.loose.submodules))):
        return result
    cause = f"uncommitted work in the submodule {', '.join(paths)} was not read; review it there, or use --head HEAD."
    work = MissingWork(kind="unreadable", cause=cause, paths=paths)
    result = result | {"missing": [*result["missing"], work.model_dump()]}
    if terminal.exit_status(result) != 0:
        return result | {"notes": f"{result['notes']}\nThe {cause}".strip()}
    return result | {"verdict": "incomplete", "conclusion": "action_required", "reason": f"Incomplete: {cause}"}
