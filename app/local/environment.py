"""`quorum environment`: tries the work tree's environment for proofs, or has an agent write the base branch's."""

import sys
from pathlib import Path

from app.engine import run_logs
from app.engine.wording import to_maintainer, unfenced
from app.local import Options
from app.local.in_process import open_reviewer
from app.review.agents.environment import Writer
from app.review.proofs.prover import find_written
from app.review.proofs.replay import NotWorking, Replay
from app.review.storage import environments
from app.review.text.safe_text import plain
from app.review.text.wording import to_environment
from app.review.workspace import repository_file, workspaces
from app.review.workspace.settings import EnvironmentSettings
from app.review.workspace.workspaces import Repository
from app.source.git.cache import git_cache
from app.source.git.clone import Clone
from app.source.git.local import Target, capture
from app.source.sandbox.proving.results import Result
from app.store.errors import Refused
from app.store.settings import Boot


async def try_or_write(boot: Boot, base: str | None, model: str | None, test: str | None, again: bool) -> str | None:
    """Returns the environment as YAML, or None if it does not work."""
    change = await capture(git_cache(boot), await Clone.at(Path.cwd()), Target(base))
    async with open_reviewer(boot, Options(model=model)) as reviewer:
        preview = await reviewer.preview(change)
        reviews, space = preview.reviews, preview.space
        await reviews.environments.check(reviews.store.settings)
        # Under a name of its own, so that what the work tree installs never serves the base branch.
        work = Replay(reviews, space.model_copy(update={"base_ref": "work tree"}), change.head_sha, _progress)
        if faults := (file := await repository_file.read(work.commit, masked=False)).faults:
            raise Refused(f"{repository_file.PATH}:{faults[0].line}: {faults[0].cause}")
        if (given := EnvironmentSettings(**file.values.get("environment", {}))) != EnvironmentSettings() and not again:
            return await _try(work, given, test)
        if test:
            raise Refused(f"--test is for an environment in {repository_file.PATH}. An agent chooses its own tests.")
        if not reviewer.model:
            raise Refused(to_maintainer("no_model"))
        async with work.tx() as tx:
            await environments.set_aside(
                tx, space.repository_id, None if again else space.base_ref, keep_answers=not again
            )
            if base is None:
                clone = Repository(id=space.repository_id, owner=space.owner, name=space.name)
                await workspaces.learn_repository(tx, clone.model_copy(update={"default_branch": space.base_ref}))
        _progress(f"Using {change.base_ref}, at {change.base_sha[:7]}.")
        return await _write(Replay(reviews, space, change.base_sha, _progress))


async def _try(replay: Replay, given: EnvironmentSettings, test: str | None) -> str | None:
    try:
        execution = await replay.run(given.setup or "", given.build or "", test or "true")
    except NotWorking as error:
        _progress(str(error))
        return None
    _progress(to_environment("tried", test=test, run=execution))
    return environments.as_yaml(given) if execution.result == Result.PASSED else None


async def _write(replay: Replay) -> str | None:
    row = await find_written(replay.reviews, replay.space, replay.sha)
    await Writer(replay, row.id).write()
    async with replay.tx() as tx:
        row, spend = await environments.get(tx, row.id), await run_logs.spend(tx, charged_to=[row.id])
    _progress(to_environment("written", written=row, spend=spend))
    return row.answer.yaml if row.answer else None


def _progress(text: str) -> None:
    print(plain(unfenced(text)).rstrip(), file=sys.stderr)
