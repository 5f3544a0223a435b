"""Which actors count as the author of a pull request."""

from app.review.storage.spaces import Space
from app.store.database import Tx

TOKEN_PREFIX = "mcp:"


async def of(tx: Tx, space: Space) -> frozenset[str]:
    """In lower case: the author, whoever opened it through Quorum, and the tokens that these people made."""
    if space.is_local:
        return frozenset()
    query = """SELECT lower(actor), lower($1 || (detail ->> 'name')) FROM audit_log WHERE action = 'token.create'"""
    tokens = await tx.fetch(query, TOKEN_PREFIX)
    # GitHub shows the App as the author of a pull request that was opened through Quorum.
    query = """SELECT lower(actor) FROM audit_log
               WHERE action = 'pull.publish' AND repository_id = $1 AND detail ->> 'head' = $2"""
    publishers = await tx.fetch(query, space.repository_id, space.head_ref) if space.published else []
    people = {space.author.lower(), *(row[0] for row in publishers)}
    people |= {maker for maker, token in tokens if token in people}
    return frozenset(people | {token for maker, token in tokens if maker in people})
