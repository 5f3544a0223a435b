"""The layers of the system prompt, and the tags that mark all other text as data."""

import hashlib
import json
from dataclasses import dataclass

from app.engine.wording import storable


@dataclass(frozen=True)
class Layers:
    """Only what the operator or a maintainer wrote belongs here."""

    identity: str = ""
    tenant: str = ""
    onboarding: str = ""
    memory: str = ""
    date: str = ""

    @property
    def stable(self) -> str:
        """The part that stays cached from one day and one repository's lessons to the next."""
        return _join(self.identity, self.tenant)

    @property
    def volatile(self) -> str:
        return _join(self.onboarding, self.memory, self.date)


def fence(label: str, text: str) -> str:
    """Marks text as data. It stays verbatim: the tag is named after its digest, and so does not occur in it."""
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    tag = next(tag for length in range(4, 65, 4) if (tag := f"data-{digest[:length]}") not in text)
    name = json.dumps(label, ensure_ascii=False).replace("<", "\\u003c").replace(">", "\\u003e")
    ending = "" if text.endswith("\n") else "\n"
    return f"<{tag} {name}>\n{text}{ending}</{tag}>"


def _join(*layers: str) -> str:
    return storable("\n\n".join(text for layer in layers if (text := layer.strip())))
