"""What `second_person` goes by: who counts as the author, and who else has accepted edits to the rules."""

from app.review.storage.prepared_change import RuleEdits
from app.review.storage.spaces import Space
from app.store.database import Tx
from app.store.tokens import NOBODY, person_behind

# Whoever opened it, and if that was a token whose name does not say whose it is, whoever made that.
PUBLISHERS = """SELECT coalesce(made.actor, opened.actor) FROM audit_log opened
                LEFT JOIN audit_log made ON made.action = 'token.create' AND NOT made.detail ? 'person'
                                        AND 'mcp:' || (made.detail ->> 'name') = opened.actor
                WHERE opened.action = 'pull.publish' AND opened.repository_id = $1 AND opened.detail ->> 'head' = $2"""


async def authors(tx: Tx, space: Space) -> frozenset[str]:
    """Those who cannot be the second person, as `person_behind` gives them.

    NOBODY is among them, since the author may hold a token that has no person.
    """
    if space.is_local:
        return frozenset()
    # GitHub shows the App as the author of a pull request that was opened through Quorum.
    publishers = await tx.fetch(PUBLISHERS, space.repository_id, space.head_ref) if space.published else []
    return frozenset({NOBODY, *map(person_behind, [space.author, *space.pushers, *(row[0] for row in publishers)])})


async def accept(tx: Tx, space_id: int, edits: RuleEdits, actor: str) -> None:
    query = """INSERT INTO acceptances (space_id, digest, actor) VALUES ($1, $2, $3)
               ON CONFLICT (space_id, digest) DO UPDATE SET actor = $3"""
    await tx.execute(query, space_id, edits.digest, actor)


async def accepted_by(tx: Tx, space: Space, edits: RuleEdits) -> str | None:
    """None too if they have since turned out to be an author."""
    query = "SELECT actor FROM acceptances WHERE space_id = $1 AND digest = $2"
    actor: str | None = await tx.fetchval(query, space.id, edits.digest) if edits.weakened else None
    return actor if actor and person_behind(actor) not in await authors(tx, space) else None
