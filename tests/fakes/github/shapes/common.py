"""Accounts, the App, repositories, commits and checks."""

LONG_AGO = "2024-01-01T00:00:00Z"
AGES = {"created_at": LONG_AGO, "updated_at": LONG_AGO}
AUTHOR = {"name": "Writer", "email": "writer@example.com"}
ROLES = ("none", "read", "triage", "write", "maintain", "admin")
USER_LINKS = "avatar events followers following gists organizations received_events repos starred subscriptions"
REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare contents contributors
    deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels
    languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams
    trees"""
REPOSITORY_COUNTS = "forks forks_count open_issues open_issues_count stargazers_count watchers watchers_count size"


def links(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def hrefs(**urls):
    return {name: {"href": url} for name, url in urls.items()}


def each(names, value):
    return dict.fromkeys(names.split(), value)


def ids(prefix, number):
    return {"id": number, "node_id": f"{prefix}_{number}"}


def user(github, login):
    account, url = github.account(login), f"{github.api}/users/{login}"
    return (
        ids("U", account.id)
        | links(url, USER_LINKS)
        | {
            "login": account.login,
            "type": account.type,
            "url": url,
            "html_url": f"{github.url}/{login}",
            "gravatar_id": "",
            "site_admin": False,
        }
    )


def profile(github, login):
    return (
        user(github, login)
        | AGES
        | each("name bio blog company email hireable location", None)
        | each("followers following public_gists public_repos", 0)
    )


def organization(github, login):
    url = f"{github.api}/orgs/{login}"
    return (
        ids("O", github.account(login).id)
        | links(url, "repos events hooks issues members public_members avatar")
        | {"login": login, "url": url, "description": None}
    )


def app(github):
    return (
        ids("A", int(github.app_id))
        | AGES
        | {
            "slug": github.slug,
            "name": github.manifest["name"],
            "client_id": github.client_id,
            "owner": user(github, github.owner),
            "description": None,
            "external_url": github.url,
            "html_url": f"{github.url}/apps/{github.slug}",
            "permissions": github.manifest["default_permissions"],
            "events": github.manifest["default_events"],
        }
    )


def installation(github, it):
    return AGES | {
        "id": it.id,
        "app_id": int(github.app_id),
        "app_slug": github.slug,
        "created_at": it.created_at or LONG_AGO,
        "account": user(github, it.account.login),
        "target_id": it.account.id,
        "target_type": it.account.type,
        "repository_selection": "all",
        "single_file_name": None,
        "permissions": dict(it.permissions),
        "events": github.manifest["default_events"],
        "suspended_at": it.suspended_at,
        "suspended_by": user(github, "maintainer") if it.suspended_at else None,
        "access_tokens_url": f"{github.api}/app/installations/{it.id}/access_tokens",
        "repositories_url": f"{github.api}/installation/repositories",
        "html_url": f"{github.url}/settings/installations/{it.id}",
    }


def repository_name(repo):
    return ids("R", repo.id) | {"name": repo.name, "full_name": repo.full_name, "private": repo.private}


def repository(repo):
    return (
        repository_name(repo)
        | AGES
        | links(repo.url, REPOSITORY_LINKS)
        | each(REPOSITORY_COUNTS, 0)
        | each("description homepage language mirror_url license", None)
        | each("has_projects has_wiki has_pages has_discussions has_downloads disabled", False)
        | each("clone_url git_url ssh_url svn_url", f"{repo.html_url}.git")
        | {
            "owner": user(repo.github, repo.owner),
            "url": repo.url,
            "html_url": repo.html_url,
            "fork": repo.is_fork,
            "default_branch": "main",
            "archived": repo.archived,
            "has_issues": True,
            "topics": [],
            "pushed_at": repo.pushed_at,
            "open_issues_count": sum(pull.state == "open" for pull in repo.pulls.values()),
            "visibility": "private" if repo.private else "public",
        }
    )


def abilities(role):
    names = ("pull", "triage", "push", "maintain", "admin")
    return {name: ROLES.index(role) > rank for rank, name in enumerate(names)}


def commit(repo, sha):
    def pointer(sha):
        return {"sha": sha, "url": f"{repo.url}/commits/{sha}"}

    about, person = repo.history.describe(sha), AUTHOR | {"date": LONG_AGO}
    inner = {
        "url": f"{repo.url}/git/commits/{sha}",
        "message": about["message"],
        "author": person,
        "committer": person,
        "comment_count": 0,
        "tree": pointer(about["tree"]),
    }
    return pointer(sha) | {
        "node_id": f"C_{sha}",
        "html_url": f"{repo.html_url}/commit/{sha}",
        "comments_url": f"{repo.url}/commits/{sha}/comments",
        "author": None,
        "committer": None,
        "parents": [pointer(parent) for parent in about["parents"]],
        "commit": inner,
    }


def head_commit(repo, sha):
    about = repo.history.describe(sha)
    return {
        "id": sha,
        "tree_id": about["tree"],
        "message": about["message"],
        "timestamp": LONG_AGO,
        "author": AUTHOR,
        "committer": AUTHOR,
    }


def check_suite(repo, sha):
    """A fork's pull request is never listed, and its branch is not named."""
    here = {"id": repo.id, "url": repo.url, "name": repo.name}
    pulls = [
        pull for pull in repo.pulls.values() if pull.head == sha and pull.head_repo is repo and pull.state == "open"
    ]
    listed = [
        {
            "id": pull.id,
            "number": pull.number,
            "url": pull.url,
            "head": {"ref": pull.branch, "sha": sha, "repo": here},
            "base": {"ref": pull.base, "sha": pull.base_sha, "repo": here},
        }
        for pull in pulls
    ]
    number = int(sha[:10], 16)
    return (
        ids("CS", number)
        | AGES
        | {
            "head_sha": sha,
            "head_branch": pulls[0].branch if pulls else None,
            "pull_requests": listed,
            "app": app(repo.github),
            "status": "queued",
            "conclusion": None,
            "before": None,
            "after": sha,
            "url": f"{repo.url}/check-suites/{number}",
        }
    )


def check_run(repo, run):
    """GitHub shows annotations elsewhere, and buttons to people only."""
    suite = check_suite(repo, run["head_sha"])
    shown = {key: value for key, value in run.items() if key not in ("annotations", "actions")}
    return shown | {"app": suite["app"], "check_suite": {"id": suite["id"]}, "pull_requests": suite["pull_requests"]}
