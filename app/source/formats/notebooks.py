"""A Jupyter notebook as its cells."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from app.source.formats.documents import check_growth, describe, load_json, walk
from app.source.secrets.masking import BREAK, MASK, mask

FILLER = "\r"  # stands for a line of the file that is no part of a cell, and counts as white space
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"(\s*+:)?|[\[{]|[\w.+-]++')  # a key, or the start of a value
_ESCAPES = str.maketrans({"\n": BREAK, "\r": r"\r", "\0": r"\0", BREAK: r"\u23ce"})
_PICTURE = re.compile(r"(\]\(data:image/(?:png|jpeg|gif|webp);base64,)[A-Za-z0-9+/=]++(?=\))")
_LONGEST_OUTPUT = 2000
_EDITOR_STATE = {"collapsed", "scrolled", "jupyter", "execution", "ExecuteTime", "executionInfo", "id", "outputId"}


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def cells(text: str) -> str:
    """The cells' source, each line where the file has it. What is no notebook of format 4 comes back as it is."""
    source, size = defaultdict[int, list[str]](list), 0
    try:
        for number, piece in _pieces(load_json(text), text):
            source[number].append(piece)
            check_growth(size := size + len(piece), text)
    except (ValueError, RecursionError):
        return text
    lines = text.split("\n")
    # An output that holds a credential stays, so that the finding on it has something to stand on.
    others = mask("\n".join("" if n in source else line[:_LONGEST_OUTPUT] for n, line in enumerate(lines)))
    shown = [f"# output: {line.strip()}" if MASK in line else FILLER for line in others.split("\n")]
    for number, pieces in source.items():
        shown[number] = "".join(pieces).replace("\r\n", "\n").removesuffix("\n").translate(_ESCAPES)
    return "\n".join(shown).encode(errors="backslashreplace").decode()  # JSON can spell half a character


def _pieces(notebook: Any, text: str) -> Iterator[tuple[int, str]]:
    """What is shown of each value, with the index of its line."""
    if not isinstance(notebook, dict) or "cells" not in notebook or notebook.get("nbformat", 4) != 4:
        raise ValueError("Jupyter would not load these cells")
    unfinished = None  # the line of a string of source that the next string continues
    for (place, value), number in zip(walk(notebook), _line_indexes(text), strict=True):
        if unfinished is not None and place[2:3] != ("source",):
            yield unfinished, "\n"
            unfinished = None
        match place, value:
            case ("cells", int()), {"cell_type": str(kind)}:
                yield number, f"# %% [{kind}]\n"
            case ("cells", int(), "source") | ("cells", int(), "source", int()), str():
                number = number if unfinished is None else unfinished
                unfinished = None if value.endswith("\n") else number
                is_prose = notebook["cells"][place[1]].get("cell_type") == "markdown"
                yield number, _PICTURE.sub(r"\1…", value) if is_prose else value
            case ("cells", int(), "cell_type"), str():
                pass
            case ("cells", int(), "id" | "execution_count" | "outputs" | "attachments", *_), _:
                pass
            case ("cells", int(), "metadata", key, *_), _ if key in _EDITOR_STATE:
                pass
            case ("nbformat" | "nbformat_minor",) | ("metadata", "language_info" | "widgets", *_), _:
                pass
            case _ if not isinstance(value, dict | list):
                yield number, f"# %% {describe(place, value)}\n"


def _line_indexes(text: str) -> Iterator[int]:
    """The line of each value of valid JSON, which no parser gives."""
    number = position = 0
    for token in _TOKEN.finditer(text):
        number, position = number + text.count("\n", position, token.start()), token.start()
        if not token[1]:
            yield number
