"""The comment task: posts the maintainers' Markdown, in which a placeholder's value is only text."""

import asyncio
import html
import re
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from app.pipelines import placeholders
from app.pipelines.graph import Comment
from app.review.storage import posts
from app.review.tasks.work import PreparedWork
from app.review.text import safe_text

MAX_BYTES = 60_000  # GitHub takes 65,536 characters


async def run(work: PreparedWork) -> None:
    pipeline_run, node = work.run, work.node
    assert pipeline_run and isinstance(node, Comment)
    body = await asyncio.to_thread(filled, node.text, work.values)
    async with work.locked() as tx:
        await posts.show_comment(tx, work.space, pipeline_run, node.id, body)
        await work.end(tx, output={"text": body})


def filled(text: str, state: Mapping[str, Any]) -> str:
    writers = iter(_writers(text))

    def write(name: str, value: Any) -> str:
        writer = next(writers)
        return _words(value) if placeholders.is_own(name, value) else writer(" ".join(_words(value).split()))

    return safe_text.cut(placeholders.substitute(text, state, write), MAX_BYTES).strip()


def _writers(text: str) -> list[Callable[[str], str]]:
    """One for each placeholder, since what keeps a value text depends on where in the Markdown it stands."""
    numbers = count()
    numbered, total = placeholders.PLACEHOLDER.subn(lambda _: f"placeholder{next(numbers)}here", text)
    kinds = {
        int(number): token.type
        for block in MarkdownIt("commonmark").enable("table").parse(numbered)
        for token in block.children or [block]
        for number in re.findall(r"placeholder(\d+)here", _outside_tags(token))
    }
    return [WRITERS.get(kinds.get(number), _in_address) for number in range(total)]


def _outside_tags(token: Token) -> str:
    return re.sub(r"<[a-zA-Z][^<>]*>", "", token.content) if token.type == "html_block" else token.content


def _words(value: Any) -> str:
    match value:
        case list():
            return ", ".join(map(_words, value))
        case {"id": finding, "priority": priority, "title": title}:
            return f"{finding} · {priority} · {title}"
    return placeholders.as_text(value)


def _in_code(words: str) -> str:
    """Code has no escapes, so what could end the span, the fence or a table's cell gives way to a look-alike."""
    return safe_text.plain(words).replace("`", "'").replace("|", "¦").replace("~~~", "~ ~ ~") or " "


def _in_html(words: str) -> str:
    return f"<code>{html.escape(safe_text.plain(words))}</code>"


def _in_address(words: str) -> str:
    return quote(safe_text.plain(words))


WRITERS: dict[str | None, Callable[[str], str]] = {
    "text": safe_text.line,
    "html_block": _in_html,
    **dict.fromkeys(["code_inline", "code_block", "fence"], _in_code),
}
