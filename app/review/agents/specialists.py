"""A reviewer's request for a specialist, who reads its scope once the others have submitted."""

from pydantic import BaseModel

from app.engine.tools import Call, Tool, ToolError
from app.review.core.forms import one_line
from app.review.storage import rounds
from app.review.storage.assignments import Assignment
from app.review.storage.rounds import Round
from app.review.storage.rules import Rules
from app.review.storage.tasks import Task
from app.review.text.wording import to_model
from app.review.workspace import agents
from app.source.diff.change import Change
from app.store.database import Database

ASK_SPECIALIST = "ask_specialist"
MOST_ASKED = 3  # on one pull request
MAX_REASON = 200


class Asking(BaseModel):
    role: str
    paths: list[str]
    reason: str


def ask_specialist(db: Database, rules: Rules, change: Change, round: Round | None, task: Task | None) -> Tool[Asking]:
    names = [agent.name for agent in rules.agents if agent.name not in (agents.LEAD, "engineer")]

    async def ask(asking: Asking, _: Call) -> str:
        assert round and task  # the engine refuses a tool that is not the task's
        agent = agents.match(rules.agents, asking.role)
        paths = sorted({file.path for file in change.files if file.hunks} & set(asking.paths))
        if agent is None or agent.name not in names or not paths:
            raise ToolError(to_model("no_specialist", names=names))
        reason = one_line(asking.reason)[:MAX_REASON] or "no reason was given"
        assignment = Assignment(agent=agent.name, paths=paths, reason=reason, asked_by=task.assignment.agent)
        async with db.workspace(round.workspace_id) as tx:
            now = (await rounds.lock_open(tx, round.id))[1]
            if assignment not in now.assignments and sum(bool(each.asked_by) for each in now.assignments) >= MOST_ASKED:
                return to_model("enough_specialists")
            await rounds.add_assignments(tx, now, [assignment])
        return to_model("specialist_asked", name=agent.name)

    return Tool(ASK_SPECIALIST, to_model("ask_specialist", names=names), Asking, ask, writes=True)
