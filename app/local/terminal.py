"""Prints a review's progress and result, whether this process made it or a server did."""

import asyncio
import io
import os
import shlex
import sys
import textwrap
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from rich.console import Console
from rich.text import Text

from app.review.text.safe_text import plain
from app.review.text.wording import count, phrase
from app.source.git.clone import masked_output

COLOURS = {"p0": "red", "p1": "yellow", "p2": "cyan", "p3": "blue"}
VERDICT_COLOURS = {"block": "red", "hold": "yellow", "ship": "green"}
EXIT_STATUSES = {"success": 0, "neutral": 0, "failure": 1}
INCOMPLETE = 3
SHOWN_LINES = 8


def progress(text: str) -> None:
    Console(stderr=True).print(
        Text(" ".join(plain(text).split()), "dim"), no_wrap=sys.stderr.isatty(), soft_wrap=not sys.stderr.isatty()
    )


def warn(what: str, paths: Sequence[str]) -> None:
    if paths:
        listed = ", ".join(map(masked_output, paths))
        Console(stderr=True, soft_wrap=True).print(Text(plain(f"{what}: {listed}"), "yellow"))


async def confirm(question: str) -> bool:
    """Asks for a yes. The answer is read in a daemon thread, so that Ctrl-C ends the command at once."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer: Future[bytes] = Future()

    def read() -> None:
        try:
            answer.set_result(os.read(0, 100))
        except OSError:  # as under nohup
            answer.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return (await asyncio.wrap_future(answer)).strip().lower() in (b"y", b"yes")


def exit_status(result: Mapping[str, Any]) -> int:
    """Maps the check's conclusion to a status. With `gate: never`, an incomplete review is neutral and gives 0."""
    return EXIT_STATUSES.get(result["conclusion"], INCOMPLETE)


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(soft_wrap=True)  # so that code and paths can be copied and searched for
    console.print(Text(textwrap.indent(plain(text), " " * indent), style))


def show(result: Mapping[str, Any]) -> None:
    if result.get("changes") and (changes := phrase("changes.j2", "terminal", changes=result["changes"])):
        say("\nWhat changes", "bold")
        say(changes, indent=2)
    for finding in result["findings"]:
        say()
        say(f"{finding['id']} {finding['priority']} {finding['title']}", f"bold {COLOURS[finding['priority']]}")
        say(_where(finding) + (" (at the base)" if finding["side"] == "base" else ""), "bold", 2)
        say("\n".join(finding["code"].split("\n")[:SHOWN_LINES]), "dim", 4)
        say(finding["body"], indent=2)
        if finding["evidence"]:
            say("Evidence: " + ", ".join(map(_where, finding["evidence"])), indent=2)
        if finding.get("proof_label"):
            say(f"{finding['proof_label']}, with this script:", "bold", 2)
            say(finding["proof"], indent=4)
        if finding["suggestion"]:
            say("Suggestion, tested:" if finding.get("fix_tested") else "Suggestion:", indent=2)
            say(finding["suggestion"], "green", 4)
    say()
    if result["notes"]:
        say(result["notes"] + "\n")
    say(result["reason"], f"bold {VERDICT_COLOURS.get(result['verdict'], 'magenta')}")
    say(f"Compared with {result['base']}. {result['bill']}", "dim")
    if result["conclusion"] == "failure" and result["findings"]:
        command = f"quorum dismiss --head {shlex.quote(result['branch'])} {result['findings'][0]['id']} REASON"
        say(f"If a finding is wrong: {command}", "dim")


def show_estimate(estimate: Mapping[str, Any]) -> None:
    say(
        f"To read: {count(estimate['lines'], 'changed line')} in {count(estimate['files'], 'file')}, "
        f"at the level {estimate['level']}."
    )
    say("About {calls:,} model calls, {input_tokens:,} tokens in and {output_tokens:,} out.".format(**estimate))
    model = f" with {estimate['model']}" if estimate["model"] else ""
    assumed = "" if estimate["priced"] else ", at the setting unknown_price"
    say(f"Roughly ${estimate['dollars']:,.2f}{model}{assumed}.", "bold")
    say("What an earlier review has read is not paid for again.", "dim")


def _where(place: Mapping[str, Any]) -> str:
    return f"{place['path']}:{place['start']}"
