"""What GitHub and the database must show when a run is over. Each function yields what is wrong."""

from collections import Counter, defaultdict

PANEL = "qa", "architect", "engineer"
PASSING = "success", "neutral", "skipped"
THAW_SECONDS = 5
STORED = """SELECT split_part(entry ->> 'text', ' ', 2)::int AS purchase,
                   extract(epoch FROM entry.created_at)::float AS at,
                   (SELECT extract(epoch FROM min(later.created_at))::float FROM rounds later
                    WHERE later.space_id = rounds.space_id AND later.id > rounds.id) AS next_round
            FROM transcript_entries entry JOIN tasks USING (run_id) JOIN rounds ON rounds.id = round_id
            WHERE entry ->> 'role' = 'assistant'"""
LEFT_OVER = """SELECT 'round ' || id || ' is ' || status FROM rounds WHERE ended_at IS NULL
     UNION ALL SELECT 'write ' || id || ' is ' || status FROM outbox WHERE status <> 'sent'
     UNION ALL SELECT 'agent run ' || id || ' is ' || status FROM agent_run_logs WHERE ended_at IS NULL
     UNION ALL SELECT 'round ' || id || ' has no check' FROM rounds WHERE check_id IS NULL
     UNION ALL SELECT entrypoint || ' gave up' FROM pgqueuer WHERE status = 'failed'"""


def expected(files):
    worst_first = {"p0": "failure", "unreadable": "action_required", "p1": "neutral"}
    return next((conclusion for kind, conclusion in worst_first.items() if kind in files.values()), "success")


def checks(work, read):
    if work.pull.conclusion != expected(work.files):
        yield f"ended as {work.pull.conclusion}, not {expected(work.files)}: {work.pull.page}"
    for head, files in work.heads.items():
        if len(runs := work.pull.repo.checks(head)) > 1:
            yield f"has {len(runs)} checks at {head}"
        for run in runs:
            if run["status"] != "completed":
                yield f"has a check {run['status']} at {head}"
            if run["conclusion"] in PASSING and not {(seat, path) for seat in PANEL for path in files} <= read:
                yield f"passed unread at {head}"
            if len({note["title"] for note in run["annotations"]}) < len(run["annotations"]):
                yield f"has an annotation twice at {head}"


def comments(work):
    pull = work.pull

    def paths(*kinds):
        return [path for path, kind in work.files.items() if kind in kinds]

    pairs = {
        "comments": ([comment["path"] for comment in pull.inline], paths("p0", "p1") + work.fixed),
        "annotations": ([note["path"] for note in (pull.check or {}).get("annotations", [])], paths("p3")),
        "notes of a fix": ([reply["path"] for reply in pull.replies], work.fixed),
        "reviews": ([review["id"] for review in pull.reviews], {c["pull_request_review_id"] for c in pull.inline}),
        "replies": ([c["user"]["login"] for c in pull.comments], ["maintainer", pull.github.bot] * work.commands),
    }
    for name, (shown, due) in pairs.items():
        if Counter(shown) != Counter(due):
            yield f"has the {name} {sorted(shown)}, not {sorted(due)}"


def bought_again(purchases, stored, thaws):
    """For each, whether a replica had just thawed: a request that it was about to send cannot be called back."""
    asked = defaultdict(list)
    for number, purchase in enumerate(purchases):
        asked[purchase.question].append((number, purchase.at))
    for reply in stored:
        for number, at in asked[purchases[reply["purchase"]].question]:
            if number != reply["purchase"] and reply["at"] < at < (reply["next_round"] or float("inf")):
                yield any(0 <= at - thaw < THAW_SECONDS for thaw in thaws)
