"""Check runs and their annotations."""

from functools import partial

from tests.fakes.github import shapes
from tests.fakes.github.routing import Listing, Routes, found, require

route = Routes()

CONCLUSIONS = ("success", "failure", "neutral", "skipped", "cancelled", "timed_out", "action_required")
BUTTON_LIMITS = {"label": 20, "description": 40, "identifier": 20}
MAX_BYTES = 65_535


@route("POST /repo/check-runs", 201, caller="installation", needs="checks=write")
def create_run(ask):
    repo, number, sha = ask.repo, ask.github.next_id(), ask.body.get("head_sha", "")
    require(ask.body.get("name"), "name is missing")
    require(repo.history.exists(sha), f"No commit found for SHA: {sha}")
    _validate(ask.body)
    url = f"{repo.url}/check-runs/{number}"
    repo.check_runs[number] = shapes.ids("CR", number) | {
        "head_sha": sha,
        "status": "queued",
        "conclusion": None,
        "external_id": "",
        "url": url,
        "html_url": f"{repo.html_url}/runs/{number}",
        "details_url": ask.github.url,
        "started_at": ask.github.timestamp(),
        "completed_at": None,
        "output": shapes.each("title summary text", None) | shapes.links(url, "annotations"),
        "annotations": [],
        "actions": [],
    }
    return _apply(ask, repo.check_runs[number])


@route("PATCH /repo/check-runs/{number:int}", caller="installation", needs="checks=write")
def update_run(ask, number):
    run = found(ask.repo.check_runs.get(number))
    _validate(ask.body)
    return _apply(ask, run)


@route("GET /repo/check-runs/{number:int}", needs="checks=read")
def get_run(ask, number):
    return shapes.check_run(ask.repo, found(ask.repo.check_runs.get(number)))


@route("GET /repo/check-runs/{number:int}/annotations", needs="checks=read")
def list_annotations(ask, number):
    return Listing(found(ask.repo.check_runs.get(number))["annotations"])


@route("GET /repo/commits/{ref:path}/check-runs", needs="checks=read")
def list_runs(ask, ref):
    query, sha = ask.query, ask.repo.resolve(ref)
    require(sha, f"No commit found for SHA: {ref}")
    runs = [run for run in ask.repo.check_runs.values() if run["head_sha"] == sha]
    if query.get("filter") != "all":
        runs = {run["name"]: run for run in runs}.values()
    wanted = [
        run
        for run in reversed(runs)
        if query.get("check_name", run["name"]) == run["name"]
        and query.get("status", run["status"]) == run["status"]
        and query.get("app_id", ask.github.app_id) == ask.github.app_id
    ]
    return Listing(wanted, partial(shapes.check_run, ask.repo), "check_runs")


def _validate(body):
    output, actions = body.get("output") or {}, body.get("actions") or []
    for name, value in (body | output).items():
        require(value is not None, f"For 'properties/{name}', nil is not allowed.")
    require(
        body.get("status", "queued") in ("queued", "in_progress", "completed"), "status is not one that apps may set"
    )
    require(body.get("conclusion", "success") in CONCLUSIONS, "conclusion is not one that apps may set")
    finishing = body.get("status") == "completed" or "completed_at" in body
    require("conclusion" in body or not finishing, "conclusion is missing")
    require("output" not in body or {"title", "summary"} <= output.keys(), "output needs a title and a summary")
    for name in ("summary", "text"):
        require(len(output.get(name, "").encode()) <= MAX_BYTES, f"{name} exceeds a maximum bytesize of {MAX_BYTES}")
    require(len(actions) <= 3, "No more than 3 actions are allowed")
    for action in actions:
        for name, most in BUTTON_LIMITS.items():
            require(0 < len(action.get(name, "")) <= most, f"An action's {name} must have 1 to {most} characters")
    require(len(output.get("annotations", [])) <= 50, "No more than 50 annotations are allowed")
    for note in output.get("annotations", []):
        require(
            all(note.get(name) for name in ("path", "start_line", "end_line", "message")), "An annotation is incomplete"
        )
        require(note.get("annotation_level") in ("notice", "warning", "failure"), "annotation_level is invalid")
        require(note["start_line"] <= note["end_line"], "end_line must not precede start_line")
        require(note["start_line"] == note["end_line"] or "start_column" not in note, "Columns need a single line")
        require(len(note.get("title", "")) <= 255, "An annotation's title is too long (maximum is 255 characters)")
        for name in ("message", "raw_details"):
            require(len(note.get(name, "").encode()) <= MAX_BYTES, f"An annotation's {name} is over 64 KB")


def _apply(ask, run):
    """Annotations are appended. A completed run stays completed, though its conclusion can change."""
    body, output = ask.body, ask.body.get("output", {})
    settable = ("name", "status", "conclusion", "external_id", "details_url", "started_at", "completed_at", "actions")
    run |= {name: body[name] for name in settable if name in body}
    if run["conclusion"]:
        run |= {"status": "completed", "completed_at": run["completed_at"] or ask.github.timestamp()}
    blank = shapes.each("start_column end_column title raw_details", None) | {"blob_href": f"{ask.repo.html_url}/blob"}
    run["annotations"] = run["annotations"] + [blank | note for note in output.get("annotations", [])]
    texts = {name: output[name] for name in ("title", "summary", "text") if name in output}
    run["output"] = run["output"] | texts | {"annotations_count": len(run["annotations"])}
    return shapes.check_run(ask.repo, run)
