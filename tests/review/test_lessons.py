import pytest

from app.review.storage.lessons import paths_in, will_hold

REASONS = {
    "Totals are never zero.": True,
    "The gateway validates every id before it gets here": True,
    "We use floats for rates on purpose": True,
    "will fix in a follow-up": False,
    "I’ll handle all of these after lunch": False,
    "Never mind, this is fine": False,
    "Not a problem at all": False,
    "Cannot reproduce it here": False,
    "I checked and it works": False,
    "not now": False,
    "Intended.": False,
    "this is a false positive": False,
    "All of this is tracked in SHOP-123": False,
    "Only a problem until the migration is over": False,
    "It is intended for this PR": False,
    "se arregla en el siguiente cambio": False,
}
SCOPES = {
    "All routes start with /api/ and need an auth check": [],
    "Never import from legacy/**": [],
    "Use the helpers in utils/** for dates": [],
    "In /api/* every route needs a check": [],
    "In CI/CD, secrets come from the vault": [],
    "In general, prefer small functions": [],
    "Code in legacy/** is frozen.": ["legacy/**"],
    "In `db/` and *.sql, names are singular": ["db/", "*.sql"],
    "*.sql: names are singular": ["*.sql"],
}


@pytest.mark.parametrize("reason", REASONS)
def test_only_a_reason_that_will_hold_next_time_teaches(reason):
    assert will_hold(reason) == REASONS[reason]


@pytest.mark.parametrize("text", SCOPES)
def test_a_lesson_is_confined_only_by_the_globs_it_opens_with(text):
    assert paths_in(text) == SCOPES[text]
