"""Recognizes, without a model, comments that need no answer. Doubtful ones go to the agent, which may keep silent."""

import re

from app.github.commands import comment_text

_ACKNOWLEDGES = re.compile(
    r"""(?:(?:oh|ah|and|so|you\ are|you're|that's|it's|this\ is|should\ be|now|very|many)\ )*
        (?:thanks?|thx|ty|cheers|ok|okay|yes|yep|yeah|sure|right|true|indeed|agreed?|ack|noted|lgtm|sgtm|oops|whoops
          |good|nice|great|cool|perfect|fair|sorry|my\ bad|got\ it|i\ see|i\ agree|makes\ sense|sounds\ good|looks\ good
          |well\ spotted|on\ it|done|fixed|fixing|addressed|resolved|updated|changed|removed|added|applied|pushed
          |(?:i\ |we\ )?will\ (?:do|fix|address|look|take|update|change|add|push)|i'll|we'll|i've\ fixed|i\ fixed)\b""",
    re.VERBOSE,
)
# Quorum changes no code, so this is said to the author.
_ASKS_FOR_A_CHANGE = re.compile(
    r"(?:(?:please|pls|let's|(?:can|could|would) you|we should|you should|you need to) ){1,3}"
    r"(?:fix|address|handle|add|change|update|remove|rename|apply|push|take care|sort|do th)"
)
_DOUBTS = re.compile(r"\b(?:but|however|though|although|not|no|never|already|actually|wrong|why|how|what)\b|n't")
_CLAUSE = re.compile(r"(?:[^.,;:!?\n—–]|\.(?=\w))+\??")
_NO_WORDS = re.compile(r":[\w+-]+:|@[\w-]+(?:\[bot\])?|[^\w\s.,;:!?'—–]")
_MENTION = re.compile(r"(?<![\w/@])@[a-z\d][\w-]*", re.IGNORECASE)


def wants_no_answer(text: str) -> bool:
    """Thanks, agreement, news of a fix, emoji, or a request to change the code."""
    words = _NO_WORDS.sub(" ", text.lower().replace("’", "'"))
    clauses = [" ".join(clause.split()) for clause in _CLAUSE.findall(words) if re.search(r"[^\W\d]", clause)]
    return all(map(_needs_no_answer, clauses)) if clauses else "?" not in text


def _needs_no_answer(clause: str) -> bool:
    if _DOUBTS.search(clause):
        return False
    return bool(_ASKS_FOR_A_CHANGE.match(clause) or (_ACKNOWLEDGES.match(clause) and not clause.endswith("?")))


def mentions(body: str) -> set[str]:
    """The logins that a comment names in its writer's own words, in lower case."""
    return {name[1:].lower() for name in _MENTION.findall(comment_text.read(body).live)}


def calls_on(login: str, body: str) -> bool:
    """Whether a person's comment names this person, or asks for a change, so that what follows is the answer."""
    return login.lower() in mentions(body) or _ASKS_FOR_A_CHANGE.search(body.lower()) is not None
