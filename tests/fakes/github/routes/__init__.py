"""The API's routes. `/repo` stands for both `/repos/OWNER/NAME` and `/repositories/ID`."""

from tests.fakes.github.routes import accounts, checks, code, comments, graphql

ROUTES = accounts.route + checks.route + code.route + comments.route + graphql.route
