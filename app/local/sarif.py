"""Reviews' results as SARIF 2.1.0, which code scanning services and editors read."""

import hashlib
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from app.local import terminal
from app.source.git.programs import encode_path

RULES = {
    "p0": ("error", "A fault that blocks the merge"),
    "p1": ("error", "A fault that holds the merge"),
    "p2": ("warning", "A fault that is worth fixing"),
    "p3": ("note", "A minor fault"),
}


def log(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": list(map(_run, results))}


def _run(result: Mapping[str, Any]) -> dict[str, Any]:
    rules = [{"id": priority, "shortDescription": {"text": text}} for priority, (_, text) in RULES.items()]
    invocation = {
        # An empty list of results must not pass for a clean review.
        "executionSuccessful": result["verdict"] not in (None, "incomplete") and not result["missing"],
        "exitCode": terminal.exit_status(result),
        "exitCodeDescription": result["reason"],
        "toolExecutionNotifications": [{"level": "error", "message": {"text": g["cause"]}} for g in result["missing"]],
    }
    return {
        "tool": {"driver": {"name": "Quorum", "version": version("quorum-review"), "rules": rules}},
        "invocations": [invocation],
        "results": list(map(_result, result["findings"])),
        "properties": {"verdict": result["verdict"]},
    }


def _result(finding: Mapping[str, Any]) -> dict[str, Any]:
    location, removed = _location(finding), finding["side"] == "base"
    if removed:  # its lines are those of the base, so the result points at the whole file
        location["region"] = {"startLine": 1}
    found = {
        "ruleId": finding["priority"],
        "level": RULES[finding["priority"]][0],
        "message": {"text": f"{finding['title']}\n\n{finding['body']}"},
        "locations": [{"physicalLocation": location}],
        "relatedLocations": [{"id": n, "physicalLocation": _location(at)} for n, at in enumerate(finding["evidence"])],
        "partialFingerprints": {
            "code/v1": hashlib.sha256(f"{finding['path']}\0{finding['code']}".encode()).hexdigest()
        },
        "properties": {"id": finding["id"], "confidence": finding["confidence"]},
    }
    if finding["suggestion"] is not None and not removed:
        replacement = {"deletedRegion": location["region"], "insertedContent": {"text": finding["suggestion"]}}
        change = {"artifactLocation": location["artifactLocation"], "replacements": [replacement]}
        found["fixes"] = [{"artifactChanges": [change]}]
    return found


def _location(place: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "artifactLocation": {"uri": quote(encode_path(place["path"])), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": max(1, place["start"]), "endLine": max(1, place["end"])},
    }
