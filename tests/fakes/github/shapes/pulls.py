"""Pull requests, and what is written on them."""

from tests.fakes.github.shapes.common import app, each, hrefs, ids, links, repository, user

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "eyes", "rocket")


def label(repo, name):
    return ids("LA", 1) | {
        "name": name,
        "url": f"{repo.url}/labels/1",
        "color": "ededed",
        "default": False,
        "description": "",
        **each("archived_at archived_by", None),
    }


def _ticket(pull):
    """What a pull request has in common with the issue that stands behind it."""
    return each("assignee milestone active_lock_reason", None) | {
        "number": pull.number,
        "title": pull.title,
        "body": pull.body,
        "state": pull.state,
        "draft": pull.draft,
        "locked": False,
        "user": user(pull.github, pull.author),
        "labels": [label(pull.repo, name) for name in pull.labels],
        "assignees": [],
        "author_association": pull.repo.association(pull.author),
        "html_url": pull.html_url,
        "comments_url": f"{pull.issue_url}/comments",
        "created_at": pull.created_at,
        "updated_at": pull.updated_at,
        "closed_at": pull.closed_at,
    }


def issue(pull):
    return (
        ids("I", pull.id)
        | _ticket(pull)
        | links(pull.issue_url, "labels events")
        | {
            "url": pull.issue_url,
            "repository_url": pull.repo.url,
            "comments": len(pull.comments),
            "reactions": tally(pull.issue_url, []),
            "pull_request": links(pull.html_url, "diff patch") | {"url": pull.url, "html_url": pull.html_url},
        }
    )


def pull_in_list(pull):
    def end(owner, repo, ref, sha):
        return {
            "label": f"{owner}:{ref}",
            "ref": ref,
            "sha": sha,
            "user": user(pull.github, owner),
            "repo": repo and repository(repo),
        }

    related = "comments commits statuses html issue review_comments review_comment self"
    return (
        ids("PR", pull.id)
        | _ticket(pull)
        | links(pull.url, "commits diff patch review_comment review_comments statuses")
        | {
            "url": pull.url,
            "issue_url": pull.issue_url,
            "_links": hrefs(**each(related, pull.url)),
            "auto_merge": None,
            "merged_at": pull.closed_at if pull.merge_commit else None,
            "merge_commit_sha": pull.merge_commit,
            "requested_reviewers": [],
            "requested_teams": [],
            "base": end(pull.repo.owner, pull.repo, pull.base, pull.base_sha),
            "head": end(pull.head_owner, pull.head_repo, pull.branch, pull.head),
        }
    )


def pull_request(pull):
    files, merged = pull.diff.files.values(), pull.merge_commit is not None
    return pull_in_list(pull) | {
        "merged": merged,
        "merged_by": user(pull.github, "maintainer") if merged else None,
        "mergeable": None,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
        "commits": len(pull.diff.commits),
        "changed_files": len(files),
        "additions": sum(file.additions for file in files),
        "deletions": sum(file.deletions for file in files),
        "comments": len(pull.comments),
        "review_comments": len(pull.review_comments),
    }


def changed_file(repo, file):
    optional = {"patch": file.patch, "previous_filename": file.previous_path}
    return (
        links(repo.url, "blob raw contents")
        | {key: value for key, value in optional.items() if value}
        | {
            "filename": file.path,
            "status": file.status,
            "sha": file.blob,
            "additions": file.additions,
            "deletions": file.deletions,
            "changes": file.additions + file.deletions,
        }
    )


def tally(url, reactions):
    contents = [reaction["content"] for reaction in reactions]
    return {"url": f"{url}/reactions", "total_count": len(contents)} | {
        name: contents.count(name) for name in REACTIONS
    }


def _writing(pull, prefix, login, body):
    return ids(prefix, pull.github.next_id()) | {
        "user": user(pull.github, login),
        "body": body,
        "author_association": pull.repo.association(login),
    }


def _comment(pull, kind, anchor, login, body):
    comment, now = _writing(pull, "C", login, body), pull.github.timestamp()
    url = f"{pull.repo.url}/{kind}/comments/{comment['id']}"
    return comment | {
        "url": url,
        "html_url": f"{pull.html_url}#{anchor}{comment['id']}",
        "reactions": tally(url, []),
        "created_at": now,
        "updated_at": now,
    }


def issue_comment(pull, login, body):
    return _comment(pull, "issues", "issuecomment-", login, body) | {
        "issue_url": pull.issue_url,
        "performed_via_github_app": app(pull.github) if login == pull.github.bot else None,
    }


def review(pull, login, body, sha, state):
    review = _writing(pull, "PRR", login, body)
    html_url = f"{pull.html_url}#pullrequestreview-{review['id']}"
    submitted = {} if state == "PENDING" else {"submitted_at": pull.github.timestamp()}
    return (
        review
        | submitted
        | {
            "state": state,
            "commit_id": sha,
            "html_url": html_url,
            "pull_request_url": pull.url,
            "_links": hrefs(html=html_url, pull_request=pull.url),
        }
    )


def review_comment(pull, login, body, review, place):
    """`place` has path, diff_hunk, line and side, and for a range start_line and start_side."""
    comment = _comment(pull, "pulls", "discussion_r", login, body)
    return (
        comment
        | {key: place.get(key) for key in ("path", "diff_hunk", "line", "side", "start_line", "start_side")}
        | {
            "pull_request_review_id": review["id"],
            "pull_request_url": pull.url,
            "subject_type": "line",
            "commit_id": review["commit_id"],
            "original_commit_id": review["commit_id"],
            "position": 1,
            "original_position": 1,
            "original_line": place.get("original_line", place["line"]),
            "original_start_line": place.get("start_line"),
            "_links": hrefs(self=comment["url"], html=comment["html_url"], pull_request=pull.url),
        }
    )
