"""Credentials of no known shape, which only their name gives away, as in `DB_PASSWORD=…`."""

import re
from collections.abc import Iterator

# Without quotes, a random key goes on past signs that would end any other value.
_SIGNED = r"[\w!@\#$%^&*()=+-]{24,200}+(?!\S)"
# What may stand between a name and its value.
_JOINTS = rf"""
    :\ (?='|{_SIGNED})                                         # so that the start of a key is not taken for a type
  | ["']? \ *+ [=:] (?: [\ (]*+ \r?\n (?=[ \t]*+["']) | \ [>|]-? \r?\n | \ \[\]byte\( )  # on the next line, or as bytes
  | (?: \[\d*\] | :\ ?[\w&.\[\]|'\ ]{{1,30}}? | \ string )? [ \t]*+ (?: [:?]=|=>|={{1,3}}|!==? )  # = after any type
  | [\\"'\])]{{0,3}} \ *+ (?: :=|=>|={{1,3}}|:-?|\|\||\?\?|or\ )     # after a lookup, or as its default
  | ["']? [\s,{{]++ ["']? (?:value|default) ["']? \ *+ [=:]     # the next attribute or key
  | ["'] \ *+ , | \( | >                                       # an argument, or a tag's content
  | [ \t]                                                      # #define, or an option
"""
_VALUE = r"""[ \t]*+ (?: [@bru]? \\? (?P<quote>["'`]) (?P<quoted>(?:(?!\\?(?P=quote))\S){8,20000}+) \\?(?P=quote)
                       | (?P<bare>[^\s"'`;&|,<>()\[\]{}\\]{8,4000}+) (?![(\[{]) )"""
# A pattern for each word, since `re` is quick only at one that opens with a literal.
_NAMED = [
    re.compile(
        rf"""(?P<word>{word}) (?P<rest>[\w-]{{0,20}}+) (?P<joint>{_JOINTS})
             (?=[ \t]*+ (?P<signed>{_SIGNED}))? (?: {_VALUE} | [ \t]*+ (?P=signed) )""",
        re.VERBOSE,
    )
    for word in ("pass(?:word|wd|phrase)?", "pwd", "secret", "token", "key", "credential")
]
# In a .env file, brackets and other signs are part of the value.
_VARIABLE = re.compile(r"""(?:PASSWORD|SECRET|SECRET_KEY)=([^\s"'`;|<>]{8,200}+)(?!\S)""")
_KEY_OWNER = re.compile(
    r"(?i:api|app|access|account|auth|secret|private|primary|master|signing|crypt\w*)[_.-]?$|[A-Z]_$"
)
_NOT_SECRET = re.compile(r"(public|cache|site|idempotency|(?<!book_)page|next|tik)[_-]?(key)?$", re.IGNORECASE)
# As in tokenizer and key_id.
_ABOUT_SECRET = re.compile(r"^(?!key)[a-z]{2,}$|(?i:name|id$|path|file|ur[li]|type|hash|ref|arn|regex|pattern)")
_NO_VALUE = re.compile(
    r"""[$\#]\{ | \{\{ | \{\w*\} | <.*> | %\(\w\w+\)s | \.\.\.  # a blank to be filled in
      | ^\$\(?[A-Za-z_]\w*\)?$ | \$\(.*[/|]                   # a shell's variable or command
      | ^[\w.]+\(.*\)$                                        # a call
      | :// | ^data: | ^\.{0,2}/[a-z]+/                       # an address or a path
      | [\u0e00-\U0010ffff]                                   # a sentence in a script that has no spaces""",
    re.VERBOSE,
)
_MADE_UP = re.compile(r"[a-z_-]*(pass|secret|test|example|dummy|fake|change|your)[a-z_-]*\d*[a-z_-]*")
_IDENTIFIER = re.compile(
    r"""[$@*]?[A-Za-z_]\w* ([._-]|::) ([\w.:-]|\?\.)* | \$\w+
      | ([A-Za-z_]+\.)+ ([a-z_][A-Za-z_]* | [A-Z_]+ | (?<=env\.)\w+) !
      | \w* (?i:base64|sha\d|utf\d|int\d|md5|oauth2) \w*""",
    re.VERBOSE,
)
_CALL = re.compile(r"[\w.$]+([(\[].*[)\]])?[,)]*")
_PIECE = re.compile(r"\d+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOT_ENGLISH = re.compile("[^aeiouy]{5}|q[^ul]|j[^aeious]|[^aeioun][xz]|[vwzh][^aeiouynlrsht]|[fgkmp][bcdkvw]")


def named_values(text: str) -> Iterator[tuple[int, int]]:
    """Where each value starts and ends."""
    lowered = text.encode("ascii", "replace").lower().decode()  # unlike `text.lower()`, this keeps the offsets
    for pattern in _NAMED:
        for match in _matches(pattern, lowered):
            if not _names_secret(text, match) or _is_code(match):
                continue
            start, end = match.span("quoted" if match["quoted"] else "bare")
            signed = text[match.start("signed") : match.end("signed")]
            if _is_random_key(signed) or (match["joint"] == ": " and _is_secret(signed, match)):
                yield match.span("signed")
            elif _is_secret(text[start:end], match):
                yield start, end
    for match in _VARIABLE.finditer(text):
        if is_password(value := match[1]) and not (_NO_VALUE.search(value) or _CALL.fullmatch(value)):
            yield match.span(1)


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """What looked like a value may hold a name of its own, as in `cache_key = "https://…?api_key=…"`, or be one."""
    position = 0
    while outer := pattern.search(text, position):
        position = outer.end("joint")
        yield outer
        if "\n" not in outer["joint"]:
            yield from pattern.finditer(text, position, outer.end())
            position = outer.end()


def is_generated(value: str) -> bool:
    """Names, paths and sentences are made of words. Generated values are not."""
    if len(value) < 16 or len(set(value)) < 8 or not re.search(r"[^-_./]{8}", value):
        return False
    if re.fullmatch(r"[0-9a-fA-F-]+", value) or len(re.findall(r"\d[A-Za-z]", value)) >= len(value) / 8:
        return True
    pieces = _PIECE.findall(value)
    if not (any(map(str.isdigit, pieces)) or len(re.findall("[a-z][A-Z]", value)) >= 3):
        return False
    return sum(len(piece) for piece in pieces if _is_word(piece)) < 0.55 * sum(map(len, pieces))


def _is_random_key(value: str) -> bool:
    """Drawn from signs as well as letters and digits, as Django's is."""
    signs = set(re.findall(r"[^A-Za-z0-9]", value))
    if not 24 <= len(value) <= 200 or signs & set("\"'\\") or "://" in value or not value.isascii():
        return False
    fewest = 7 if signs & set("{}<>") else 4  # a template has several signs, too
    rare = signs & set("!@#%^&*")  # in code and templates
    return len(signs) >= fewest and (len(rare) >= 3 or (is_generated(value) and not _CALL.fullmatch(value)))


def is_password(value: str) -> bool:
    """People choose words, and add a digit or a sign to them."""
    is_chosen = re.search("[A-Za-z]", value) and re.search(r"\d|\w[!@#*^]", value)
    return is_generated(value) or bool(is_chosen and not _MADE_UP.fullmatch(value))


def _is_word(piece: str) -> bool:
    vowels = len(re.findall("[aeiouy]", piece := piece.lower()))
    return len(piece) >= 3 and vowels >= len(piece) / 5 and not _NOT_ENGLISH.search(piece)


def _names_secret(text: str, match: re.Match[str]) -> bool:
    before = text[max(match.start() - 12, 0) : match.start()]
    is_harmless = match["word"] in ("key", "token") and _NOT_SECRET.search(before)
    if is_harmless or _ABOUT_SECRET.search(text[match.start("rest") : match.end("rest")]):
        return False
    if match["word"] == "pass":  # not the verb, nor the end of "bypass"
        return before.endswith(("_", "DB", "db"))
    return match["word"] != "key" or bool(_KEY_OWNER.search(before))


def _is_code(match: re.Match[str]) -> bool:
    """In `"password=" + read(0) + "&"`, the quote after the name closes a string, and what follows is code."""
    if not match["quoted"] or not re.search(r"^[+.,;)\]&|%]|\(", match["quoted"]):
        return False
    line = match.string[max(match.start("quote") - 500, 0) : match.start("quote")].rpartition("\n")[2]
    return line.count(match["quote"]) % 2 == 1 and not line.endswith("\\")


def _is_secret(value: str, match: re.Match[str]) -> bool:
    if _is_random_key(value) and re.search(r"[!@#$%^&*]", value):  # which a path lacks
        return True
    if _NO_VALUE.search(value):
        return False
    if is_generated(value):
        return True
    may_be_chosen = match["word"].startswith(("p", "secret")) and match["rest"] in ("", "key", "_key")
    is_literal = match["quoted"] or (match["joint"] in ("=", ":", ":-", ">") and not _IDENTIFIER.fullmatch(value))
    return bool(may_be_chosen and is_literal and is_password(value))
