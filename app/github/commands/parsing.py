"""Reads the commands in a comment. What follows `/quorum` is a command, but after a mention it may be a sentence."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from typing import get_args

from markdown_it import MarkdownIt
from pydantic import ValidationError

from app.engine.wording import storable
from app.github.commands.verbs import VERBS, Command, Verb
from app.review.workspace.settings import MAX_REVIEWERS, Level, ReviewerRequest
from app.store.errors import causes

MAX_CHARACTERS = 65_536  # GitHub's own limit for a comment
BLANK = "\0"
MAX_COMMANDS = 20
MAX_FINDINGS = 100
_MISSING_TEXT = {"QUESTION": "Add your question", "REASON": "Give a reason", "TEXT": "Say what to remember"}


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HARMLESS = _set_of("ask review config help")  # if a question is taken for one of these
_LEVELS = {name: level for level in get_args(get_args(Level)[0]) for name in (level, f"{level}ly")}
_SEEDED_ROLES = _set_of("qa architect engineer security performance")
_POLITE = _set_of("please pls plz thanks thank you thx now again and &")
_FILLER = _POLITE | _set_of(
    "this that these it the a an my our me us all everything pr pull request change changes review reviews reviewing "
    "for in on at to with until till while when once as since because if so i we i'm i've"
)
# After a verb, these show that it is the subject of a sentence: "cancel is never called".
_STATEMENT = _set_of(
    "is isn't are aren't was wasn't were does doesn't did didn't has hasn't seems seem looks should shouldn't can't "
    "won't will would of"
)
_SINGULAR_VERBS = _set_of("is was has does covers says explains")
_NO_TYPOS = _set_of(
    "as forgot forge confirm hell held heap remover reviewer reviewed reviews helps helped differ deter"
)

_VERB = re.compile(
    r"[\s,:]*(?:(?P<polite>(?:can|could|would)\s+you\s+)?(?:please[\s,]+)?)/?(?P<word>[^\s,:.!?]*)", re.I
)
# Where a verb meets a script that puts no spaces between words, or that script's punctuation.
_UNSPACED = re.compile(r"(?<=[a-z])(?=[^\x00-\u024f])", re.I)
_ARGUMENT = re.compile(r"""([^\s:,]+)(?:\s*:\s*("[^"]*"|`[^`]*`|'[^']*'|\S*))?""")
_ROLE = re.compile(r"[^\W_][\w+#.-]{0,99}")
_OPTION = re.compile(r"^-.|[=/*@]")  # what was meant as an argument, and is no word of a sentence
_FINDING = re.compile(r"(?:[\s:,&、，]|and\b)*[\[(`*#]*[fｆ]([0-9０-９]{1,9})(?![a-z0-9０-９_']|-\w)[\])`*]*", re.I)
_LONE_NUMBER = re.compile(r"[\s:]*[\[(`*#]*([fl]?)([0-9]{1,9})(?![a-z0-9_-])", re.I)
_ASKS_HOW = re.compile(r"\s*(?:l?\d+\s*)?(?:[?？؟](?!\. *\w)|--help\b|(?:-h|help)\W*$)", re.I)
_NEXT_WORD = re.compile(r" +(\w+)")
_SEPARATOR = re.compile(r"\A\s*(?:[:,：、，]|[-–—.](?=\s|\Z))?\s*")
_BLOCKS = MarkdownIt("commonmark").disable(["inline", "reference"])
_SPANS = re.compile(
    r"""(?<![`\\])(?P<ticks>`{1,4})(?!`)(?:(?!\n\n).)+?(?<!`)(?P=ticks)(?!`)
    |(?P<hidden>^[ ]{0,3}<!--.*?(?:-->|\Z))
    |(?P<inline><!--.*?(?:(?P<closed>-->)|\Z))
    |<(?P<tag>pre|code|blockquote)[\s>].*?(?:</(?P=tag)>|\Z)""",
    re.DOTALL | re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class CommentText:
    """Three views of a comment, all of one length. BLANK stands for each character that is left out."""

    shown: str
    """Without HTML comments."""
    spoken: str
    """Without quotations either."""
    live: str
    """Without code either: where a command or a mention counts."""


def parse(body: str, slug: str) -> list[Command]:
    """Returns a comment's commands, in order. The text of each runs on until the line of the next one."""
    name = rf"@{re.escape(slug)}(?:\[bot\]|(?![a-z0-9_/\[-]))" if slug else "(?!)"
    if not re.search(rf"/quorum|/review|{name}", body, re.I):
        return []
    comment = _read(body)
    opening = rf"^[^\S\n]*(?:/quorum(?![^\s:,{BLANK}])|(?=/review[.!]?(?![^\s:,{BLANK}]))|(?P<mention>{name}))"
    commands: list[Command] = []
    text_ends, terminated = len(comment.shown), f"{comment.shown}\n"
    for found in reversed(list(re.finditer(opening, comment.live, re.I | re.M))):
        line_ends = terminated.index("\n", found.end())
        line = comment.shown[found.end() : line_ends].replace(BLANK, "")
        verb, arguments = _verb(line, mention=bool(found["mention"]))
        only_a_greeting = found["mention"] and not line.strip(" ,:") and _words(comment.spoken[line_ends:])
        if verb is None or only_a_greeting:
            continue
        if len(commands) == MAX_COMMANDS:
            return [Command("help", problem=f"Give at most {MAX_COMMANDS} commands in one comment.")]
        if verb == "unknown":
            commands.append(Command("unknown", nearest=arguments))
        else:
            commands.append(_command(VERBS[verb], arguments, comment.shown[line_ends:text_ends].replace(BLANK, "")))
        text_ends = found.start()
    if not commands and re.search(rf"(?<![a-z0-9_/@]){name}", comment.live, re.I):
        return [Command("ask", re.sub(rf"\A{name}[\s,:]*", "", _words(comment.spoken), flags=re.I), implied=True)]
    return commands[::-1]


def spoken(body: str) -> str:
    """The comment without quotations and HTML comments."""
    return _words(_read(body).spoken)


def _read(body: str) -> CommentText:
    """Tells the writer's own words from what is quoted, code or hidden."""
    text = storable(re.sub(r"\r\n?", "\n", body[:MAX_CHARACTERS].removeprefix("\ufeff")))
    lines = [line.rstrip() for line in text.split("\n")]
    shown, spoken, live, unread = (lines.copy() for _ in range(4))
    for token in _BLOCKS.parse("\n".join(lines)):
        if not token.map or token.type not in ("blockquote_open", "fence", "code_block"):
            continue
        for at in range(*token.map):
            live[at] = BLANK * len(lines[at])
            if token.type != "blockquote_open":
                unread[at] = live[at]
            # GitHub shows a line typed right under a quotation as part of it. It is a reply, but no command.
            elif at == token.map[0] or lines[at].lstrip().startswith(">"):
                unread[at] = spoken[at] = live[at]
                shown[at] = re.sub("<!--.*?(?:-->|$)", lambda found: BLANK * len(found[0]), lines[at])

    views = [list("\n".join(view).replace("\xa0", " ")) for view in (shown, spoken, live)]
    for found in _SPANS.finditer("\n".join(unread)):
        if found["inline"] and not found["closed"]:
            continue
        hidden, quoted = found["hidden"] or found["inline"], (found["tag"] or "").lower() == "blockquote"
        for view in views[0 if hidden else 1 if quoted else 2 :]:
            view[found.start() : found.end()] = BLANK * len(found[0])
    return CommentText(*map("".join, views))


def _words(view: str) -> str:
    return view.replace(BLANK, "").strip()


def _verb(line: str, *, mention: bool) -> tuple[str | None, str]:
    """The verb and its arguments; `unknown` and the nearest verb; or None for a sentence that holds no command."""
    found = _VERB.match(line)
    assert found
    word, arguments = found["word"].lower(), line[found.end() :]
    if not mention and (first := _UNSPACED.split(word)[0]) in VERBS:
        word, arguments = first, line[found.start("word") + len(first) :]
    if not word and not arguments.strip(" ?!."):
        return "help", ""
    near = get_close_matches(word[:20], VERBS, 1, 0.75 if mention else 0.6)
    if not mention:
        if word == "help" and not _is_order(word, arguments) and len(arguments.split()) > 1:
            return "ask", line
        return (word, arguments) if word in VERBS else ("unknown", next(iter(near), "ask" if "?" in line else "help"))
    if not near or not word.isascii() or word in _NO_TYPOS or word[0] != near[0][0]:
        return None, ""
    if (found["polite"] and near[0] != "review") or not _is_order(near[0], arguments):
        return None, ""
    return (word, arguments) if word in VERBS else ("unknown", near[0])


def _is_order(verb: str, arguments: str) -> bool:
    """Whether a sentence that begins with the verb tells Quorum to do it."""
    said = re.findall(r"[\w']+", arguments.lower().replace("’", "'"))
    gives_reason = re.match(r"\s*[-–—:]\s", _findings(arguments)[1])  # as in "dismiss F7: why not?"
    if arguments.rstrip().endswith(("?", "？", "؟")) and not (verb in _HARMLESS or gives_reason):
        return False
    if verb == "ask" or set(said) <= _POLITE or arguments.startswith(":") or _FINDING.match(arguments):
        return True
    if verb == "review":
        return said[0] not in _STATEMENT and (said[0] in _FILLER or _STATEMENT.isdisjoint(said[1:2]))
    if VERBS[verb].takes(*_MISSING_TEXT):
        return said[0] not in _STATEMENT
    if VERBS[verb].takes("L3"):
        return _number("l", arguments) is not None
    if verb == "prove":  # "prove that this is safe" is a question, and must not let a commit run
        return set(said) <= _POLITE | {"it", "this"}
    if verb in ("help", "config"):
        return said in (["me"], ["me", "please"]) or (len(said) == 1 and said[0] in VERBS)
    return said[0] in _FILLER or arguments[0] in ",.!"


def _command(verb: Verb, arguments: str, later_lines: str) -> Command:
    if verb.name == "review":
        return _review(arguments)
    if _ASKS_HOW.match(_findings(arguments)[1]) and verb.name not in _HARMLESS:
        return _invalid(verb.name, verb.help.removesuffix("."))
    if verb.takes("L3"):
        if (lesson := _number("l", arguments)) is None or len(re.findall(r"(?i)\bl\d+\b", arguments)) > 1:
            return _invalid(verb.name, "Name one lesson")
        return Command(verb.name, lesson=lesson)
    if verb.name == "accept" and re.search(r"(?i)\bf\d+\b", arguments):
        return _invalid(verb.name, "That accepts a change to the rules. For a finding, use `dismiss` or `defer`")
    findings, arguments = _findings(arguments) if verb.takes("F7", "[F7]") else ([], arguments)
    if len(findings) > MAX_FINDINGS:
        return _invalid(verb.name, f"Name at most {MAX_FINDINGS} findings")
    if not verb.takes(*_MISSING_TEXT):
        if verb.takes("F7", "[F7]") and not findings and (number := _number("f", arguments)) is not None:
            findings = [number]
        return Command(verb.name, findings=findings)
    if text := (_SEPARATOR.sub("", arguments) + later_lines).strip():
        return Command(verb.name, text, findings)
    return _invalid(verb.name, _MISSING_TEXT[verb.form.split()[-1]])


def _findings(arguments: str) -> tuple[list[int], str]:
    """The findings that the arguments begin with, and the rest. In "F2, F4 is the cause", F4 begins the reason."""
    numbers: list[int] = []
    at = 0
    while found := _FINDING.match(arguments, at):
        next_word = _NEXT_WORD.match(arguments, found.end())
        if numbers and (":" in found[0] or (next_word and next_word[1].lower() in _SINGULAR_VERBS)):
            break
        numbers.append(int(found[1]))
        at = found.end()
    return list(dict.fromkeys(numbers)), arguments[at:]


def _review(arguments: str) -> Command:
    asked = [
        (role.lower().rstrip(".!?;)").lstrip("("), scope.rstrip(",")) for role, scope in _ARGUMENT.findall(arguments)
    ]
    asked = [(role, scope) for role, scope in asked if role and role not in _POLITE]
    if any(role in _FILLER for role, _ in asked):
        # In a sentence, only the leading words that cannot be ordinary English are arguments.
        known = {"full", "fully", *_LEVELS, *_SEEDED_ROLES}
        rest = ((role, scope) for role, scope in asked if role not in _FILLER)
        asked = list(takewhile(lambda one: one[0] in known or (one[1] and not one[1].startswith("//")), rest))
    full, levels = False, set()
    reviewers: list[ReviewerRequest] = []
    for role, scope in dict.fromkeys(asked):
        if role in ("full", "fully") and not scope:
            full = True
        elif role in _LEVELS and not scope:
            levels.add(_LEVELS[role])
        elif not _ROLE.fullmatch(role):
            if scope or _OPTION.search(role):
                return _invalid("review", f"`{role[:40]}` is not a level or a role")
        elif len(reviewers) == MAX_REVIEWERS:
            return _invalid("review", f"Ask for at most {MAX_REVIEWERS} reviewers")
        else:
            try:
                reviewers.append(ReviewerRequest(role=role, scope=scope.strip("\"'`") or None, prompt_override=None))
            except ValidationError as error:
                return _invalid("review", f"For `{role[:40]}`, {'; '.join(causes(error).values())}")
    if len(levels) > 1:
        return _invalid("review", "Choose one level")
    return Command("review", level=next(iter(levels), None), full=full, reviewers=reviewers)


def _number(letter: str, arguments: str) -> int | None:
    found = _LONE_NUMBER.match(arguments)
    return int(found[2]) if found and found[1].lower() in ("", letter) else None


def _invalid(verb: str, cause: str) -> Command:
    return Command(verb, problem=f"{cause}. Write `/quorum {VERBS[verb].form}`.")
