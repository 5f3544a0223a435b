"""A Jupyter notebook as its cells."""

import json
import re
from collections.abc import Iterator

from app.source.secrets.masking import MASK, mask

BREAK = "⏎"  # between lines of a cell that the file holds on one line
FILLER = "\r"  # stands for a line of the file that is no part of a cell, and counts as white space
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{}]')
_LONGEST_OUTPUT = 2000


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def cells(text: str) -> str:
    """The cells' source, each line where the file has it. Text that is no notebook comes back as it is."""
    try:
        notebook = json.loads(text)
        kinds = [cell["cell_type"] for cell in notebook["cells"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return text
    if notebook.get("nbformat", 4) != 4:  # Jupyter would load something other than these cells
        return text
    source: dict[int, list[str]] = {}
    for number, piece in _pieces(text, iter(kinds)):
        source.setdefault(number, []).append(piece)
    lines = text.split("\n")
    # An output that holds a credential stays, so that the finding on it has something to stand on.
    others = mask("\n".join("" if n in source else line[:_LONGEST_OUTPUT] for n, line in enumerate(lines)))
    shown = [f"# output: {line.strip()}" if MASK in line else FILLER for line in others.split("\n")]
    for number, code in source.items():
        shown[number] = "".join(code).replace("\r\n", "\n").strip("\n").replace("\n", BREAK).replace("\0", "")
    return "\n".join(shown).encode(errors="replace").decode()  # JSON can spell half a character


def _pieces(text: str, kinds: Iterator[object]) -> Iterator[tuple[int, str]]:
    """The heading and the strings of each cell, with the index of their line, which no JSON parser gives."""
    keys: list[str] = []  # for each open bracket, the last key within it
    number = position = 0
    for token in _TOKEN.finditer(text):
        number, position = number + text.count("\n", position, token.start()), token.start()
        if token[2]:
            keys[-1] = json.loads(token[1])
        elif token[1]:
            if keys[:3] == ["cells", "", "source"]:
                yield number, json.loads(token[1])
        elif token[0] in "]}":
            keys.pop()
        else:
            if keys == ["cells", ""]:
                yield number, f"\n# %% [{next(kinds, 'code')}]\n"
            keys.append("")
