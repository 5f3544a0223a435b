import pytest

from app.review.storage.lessons import paths_in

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
    "In src/**/*.{ts,tsx}, money is in cents": ["src/**/*.{ts,tsx}"],
    "**Important**: money is in cents": [],
    "In `*_test*`, fixed passwords are fine": ["*_test*"],
    "In *Dockerfile and deploy/**, root is fine": ["*Dockerfile", "deploy/**"],
    "In *new code*, money is in cents": [],
    "In **all new** handlers, money is in cents": [],
    "In *handlers*. Money is in cents": [],
    "In *test*.py and *Makefile, sleeping is fine": ["*test*.py", "*Makefile"],
    "In *all* handlers, money is in cents": [],
    "In src/**; money is in cents": ["src/**"],
    'In "src/**", money is in cents': ["src/**"],
}


@pytest.mark.parametrize("text", SCOPES)
def test_a_lesson_is_confined_only_by_the_globs_it_opens_with(text):
    assert paths_in(text) == SCOPES[text]
