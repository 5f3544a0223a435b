"""Turns a blob into the text that is shown. Line N of that text is line N of the file, as GitHub shows it."""

import asyncio
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

import filetype

from app.source.formats import notebooks
from app.source.formats.exempt import SNIFF_BYTES, Exempt, is_lock_file, is_media, is_source
from app.source.git.objects import MAX_FILE_BYTES
from app.source.secrets.masking import mask

MAX_CONDENSED_BYTES = 50 * 2**20
LONG_LINE = 2000  # a longer line is read in stretches
ELLIPSIS = "…"  # where a line goes on
_SHORTEST_STRETCH, _LONGEST_STRETCH = 40, 500
_PHRASE = re.compile(rf"[^,;>]{{0,200}}+[,;>]|\S{{1,{_LONGEST_STRETCH}}} ?|.")
_ODD = re.compile("[\x01-\x08\x0e-\x1f\ufffd]")
_MOST_ODD_SOURCE_BYTES = 100_000  # up to this size, a source file is shown whatever it holds
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\s+(ext-\d-\w+ sha256:[0-9a-f]{64}\s+)*"
    rb"oid sha256:[0-9a-f]{64}\s+size \d+\s*"
)
_CIPHERTEXT = re.compile(
    rb"""\$ANSIBLE_VAULT;[\d.]+;AES256(;[\w.-]+)?\r?\n[0-9a-f\r\n]++
       | U2FsdGVkX1(?:[A-Za-z0-9+/]{54,}+\r?\n)*+[A-Za-z0-9+/]*+=*\s*  # OpenSSL, as transcrypt uses it
       | -----BEGIN\ (AGE\ ENCRYPTED\ FILE|PGP\ MESSAGE)-----\s++ (?:(?:Version|Comment):[\w\ ./:()-]{0,80}+\s++){0,2}
         (?:[A-Za-z0-9+/]{64,}+\r?\n)*+[A-Za-z0-9+/]*+=*\s*(?:=[\w+/]{4}\s+)?-----END\ [A-Z ]+-----\s*""",
    re.VERBOSE,
)
_BINARY_CIPHERTEXT = (b"\0GITCRYPT\0", b"age-encryption.org/v1\n-> ")
_PGP_PACKETS = (b"\x84", b"\x85", b"\x8c", b"\xc1", b"\xc3")  # those with which an encrypted message begins
# Thai has another name in browsers. ISO-2022-JP is plain ASCII to a compiler, so its escapes could hide code.
_LABELS = {"cp874": "windows-874", "ISO-2022-JP": "utf-8"}


def decoded(data: bytes) -> str:
    """A file in any encoding, as a browser would take it. NULs are left out, as a shell leaves them out."""
    with suppress(UnicodeDecodeError):  # far quicker than detection, which gives the same answer for UTF-8
        return data.decode("utf-8-sig").replace("\0", "")

    import chardetng_py
    import webencodings

    label = chardetng_py.detect(data, allow_utf8=True)
    text: str = webencodings.decode(data, _LABELS.get(label, label))[0]
    return text.replace("\0", "")


def readable(path: str, data: bytes) -> str:
    """What a model may see of a text file: a notebook is its cells, and credentials are masked."""
    text = decoded(data)
    return mask(notebooks.cells(text) if notebooks.is_notebook(path) else text)


async def readable_files(files: list[tuple[str, bytes, bytes]]) -> list[tuple[str, str]]:
    """The path and the readable text of each file whose new side is text."""
    texts = ((path, readable(path, data)) for path, _, data in files if not why_not_text(path, data))
    return await asyncio.to_thread(list, texts)


def is_condensed(path: str) -> bool:
    """Little of a lock file or a notebook is shown, so it may be far larger than other text."""
    return is_lock_file(path) or notebooks.is_notebook(path)


def size_limit(path: str) -> int:
    return MAX_CONDENSED_BYTES if is_condensed(path) else MAX_FILE_BYTES


def is_utf8(data: bytes) -> bool:
    """Whether the file is kept whole when GitHub edits it, which saves it as UTF-8."""
    return decoded(data).encode() == data.removeprefix(b"\xef\xbb\xbf")


def why_not_text(path: str, data: bytes) -> Exempt | None:
    """Why the blob is not the file's text, or None if it is."""
    if _LFS_POINTER.fullmatch(data):
        return "in Git LFS"
    is_pgp = path.endswith((".gpg", ".pgp")) and data.startswith(_PGP_PACKETS)
    if is_pgp or _CIPHERTEXT.fullmatch(data) or (data.startswith(_BINARY_CIPHERTEXT) and not data.isascii()):
        return "encrypted"
    return "binary" if is_binary(path, data) else None


def is_binary(path: str, data: bytes) -> bool:
    """Stricter than git's test for a NUL, which takes UTF-16 for binary and would let one byte hide a script."""
    start = data[:SNIFF_BYTES]
    if start.startswith(b"#!") or (is_source(path) and len(data) <= _MOST_ODD_SOURCE_BYTES):
        return False
    if is_media(path) and filetype.guess(start) and (b"\0" in data or start.startswith(b"%PDF")):
        return True
    if b"\0" not in start:
        return False
    text = decoded(start)
    # Any bytes mean something in some encoding, but only text in UTF-16 has so few controls among them.
    return len(text) < len(start) / 5 or len(_ODD.findall(text)) > len(text) / 50


def stretches(line: str) -> list[str]:
    """A long line in pieces. The text just before a cut decides it, so that an edit moves no distant cut."""
    if len(line) <= LONG_LINE:
        return [line]
    return [ELLIPSIS * (start > 0) + line[start:end] + ELLIPSIS * (end < len(line)) for start, end in _cuts(line)]


def _cuts(line: str) -> Iterator[tuple[int, int]]:
    start = 0
    for phrase in _PHRASE.finditer(line):
        end = phrase.end()
        is_chosen = end - start >= _SHORTEST_STRETCH and zlib.crc32(line[end - 16 : end].encode()) % 8 == 0
        if is_chosen or end - start >= _LONGEST_STRETCH or end == len(line):
            yield start, end
            start = end
