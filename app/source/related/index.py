"""Where some names are defined and used, from one pass over the repository."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from app.source.git.programs import Damaged, SourceError
from app.source.snapshot import Match, Snapshot
from app.source.symbols.outline import WORD, defined_name, is_code, is_comment

log = logging.getLogger(__name__)

MOST_HITS = 4000
_TOO_COMMON = 300  # hits for one name, in an answer that was cut

# A name can be a definition after a keyword or a type, or first on a line that opens a block.
_DEFINITION = (
    r"(?:(?<=[\w>)\]?] |[ *]\*)(?<!return )(?<!new )(?<!await )(?<! if )(?<! in )(?<![-=]> )(?:{0})(?= ?[(<=:])"
    r"|(?<![.>:!(])(?:{0})(?=\([^()]*\)[^()]*\{{\s*$))"
)
_HEIR = r"(?:class|impl|interface|trait)\b.*\W(?:{0})"


class Index:
    def __init__(self, names: Collection[str], matches: Iterable[Match]) -> None:
        self.definitions: defaultdict[str, list[Match]] = defaultdict(list)
        self.mentions: defaultdict[str, list[Match]] = defaultdict(list)
        for match in matches:
            if is_code(match.path) and not is_comment(match.text):
                defined = defined_name(match.text)
                for name in set(WORD.findall(match.text)).intersection(names):
                    (self.definitions if name == defined else self.mentions)[name].append(match)


async def index_of(head: Snapshot, used: set[str], called: set[str], inherited: set[str]) -> Index:
    """Every mention of `used`, the definitions of `called`, and the types that extend `inherited`.

    A name's list is whole or absent: with only some of its definitions, one would be taken for the only one.
    """
    names = used | called | inherited
    for _ in range(3):
        ways = ("(?:{0})", used), (_DEFINITION, called - used), (_HEIR, inherited)
        pattern = "|".join(way.format("|".join(sorted(some & names))) for way, some in ways if some & names)
        try:
            matches = await head.search([rf"\b(?:{pattern})\b"], regex=True, limit=MOST_HITS) if pattern else []
        except Damaged:
            raise
        except SourceError as error:
            log.warning("A search for related code failed, so less of it is shown: %s", error)
            break
        if len(matches) < MOST_HITS:
            return await asyncio.to_thread(Index, names, matches)
        hits = await asyncio.to_thread(Counter, (word for match in matches for word in set(WORD.findall(match.text))))
        most = max(hits[name] for name in names)
        names = {name for name in names if hits[name] < min(_TOO_COMMON, most / 4)}
    return Index((), ())
