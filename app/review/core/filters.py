"""Why the settings give a pull request no review unless someone asks."""

import re

from app.review.storage.spaces import Space
from app.review.text.wording import to_space
from app.review.workspace.settings import ReviewSettings
from app.source import globs


def left_out(settings: ReviewSettings, space: Space) -> str | None:
    author = [space.author]
    is_filtered = _among(author, settings.skip_authors) or (settings.authors and not _among(author, settings.authors))
    if is_filtered and not space.published:  # anyone with write access can have Quorum be the author
        return to_space("filtered", what="by", value=space.author)
    base = space.base_ref
    if _is_one_of(base, settings.skip_branches) or (settings.branches and not _is_one_of(base, settings.branches)):
        return to_space("filtered", what="into", value=base)
    # Anyone who can open a pull request chooses its title and its branch, and a skipped check passes.
    if not space.outside and _is_one_of(space.head_ref, settings.skip_head_branches):
        return to_space("filtered", what="from", value=space.head_ref)
    if not space.outside and (words := [each for each in settings.skip_titles if _holds(space.title, each)]):
        return to_space("filtered", what="whose title holds", value=words[0])
    if skipped := _among(space.labels, settings.skip_labels):
        return to_space("filtered", what="with the label", value=skipped[0])
    if settings.labels and not _among(space.labels, settings.labels):
        return to_space("filtered", what="without the label", value=" or ".join(settings.labels))
    return None


def _among(values: list[str], names: list[str]) -> list[str]:
    return [value for value in values if value.lower() in {name.lower().removeprefix("@") for name in names}]


def _is_one_of(branch: str, patterns: list[str]) -> bool:
    return globs.matches(branch, [f"/{pattern}" for pattern in patterns])


def _holds(title: str, words: str) -> bool:
    """As whole words, so that WIP is not found in "swipe"."""
    return re.search(rf"(?<!\w){re.escape(words)}(?!\w)", title, re.IGNORECASE) is not None
