"""What the ways in are handed."""

from dataclasses import dataclass

from app.github.client import GitHub
from app.github.host import GitHubHost
from app.review.reviews import Reviews
from app.store.database import Database
from app.store.store import Store


@dataclass(frozen=True)
class Services:
    store: Store
    github: GitHub
    host: GitHubHost
    reviews: Reviews

    @property
    def db(self) -> Database:
        return self.store.db

    @property
    def configured(self) -> bool:
        """Whether there is a GitHub App to act as."""
        return bool(self.store.settings.github_app_id and self.store.settings.github_private_key)
