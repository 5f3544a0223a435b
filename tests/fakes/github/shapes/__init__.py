"""The JSON of GitHub's objects, with every field that its OpenAPI description requires."""

from tests.fakes.github.shapes.common import *  # noqa: F403
from tests.fakes.github.shapes.pulls import *  # noqa: F403
