"""The `quorum` command. Each subcommand imports what it needs, so that `--help` is quick."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.running import Version, boot, run, with_services

if TYPE_CHECKING:
    from app.review.workspace.settings import Level

CANNOT_RUN = 2
LIVE = "Instead, try each kind of call on this pull request, and the model's cache. It asks before it posts."
ForgetSecrets = Annotated[bool, typer.Option("--forget-secrets", help="The master key is lost: drop what it sealed.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Remote = Annotated[str | None, typer.Option(envvar="PRE_COMMIT_REMOTE_NAME", metavar="NAME", help="For --pushed.")]

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
config = typer.Typer(help="Work with .github/quorum.yml.", no_args_is_help=True)
cli.add_typer(config, name="config")
token = typer.Typer(help="Work with MCP tokens.", no_args_is_help=True)
cli.add_typer(token, name="token")
hooks = typer.Typer(help="Review each push before it leaves.", no_args_is_help=True)
cli.add_typer(hooks, name="hook")


@cli.callback()
def options(version: Version = False) -> None:
    """Model reviewers read each pull request, or a branch at your terminal."""


@cli.command()
def serve() -> None:
    """Run the service: webhooks, polling, reviews and pages."""
    from app import service

    run(service.main(boot()), stopping_is_normal=True)


@cli.command()
def login() -> None:
    """Print a link to the operator's console, which works once."""
    from app.store.store import open_store
    from app.web.login import one_time_link

    async def link() -> str:
        async with open_store(boot(online=False)) as store:
            return await one_time_link(store)

    typer.echo(run(link()))


@cli.command()
def doctor(
    pull: Annotated[str | None, typer.Option("--live", metavar="OWNER/REPO#NUMBER", help=LIVE)] = None,
    yes: Annotated[bool, typer.Option("--yes", help="With --live, do not ask.")] = False,
) -> None:
    """Check the database, git, credentials, permissions, webhooks and model."""
    from app import service
    from app.github.admin import live
    from app.github.admin.doctor import examine

    service.check_variables()
    if pull is None:
        checks = run(with_services(examine))
    else:
        owner, name, given = live.parse(pull)
        number = given or typer.prompt("The number of a pull request to test on", type=int)
        typer.echo(live.say("plan", pull=f"{owner}/{name}#{number}"))
        if not yes:
            typer.confirm("Go on?", abort=True)
        checks = run(with_services(live.exercise, owner, name, number))
    for check in checks:
        mark = typer.style("ok  ", fg="green") if check.ok else typer.style("FAIL", fg="red")
        typer.echo(f"{mark} {check.name}: {check.detail}" + (f"\n     {check.cure}" if check.cure else ""))
    raise typer.Exit(0 if all(check.ok for check in checks) else 1)


@cli.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file, such as quorum.zip.")]) -> None:
    """Write the database to a file. The service may be running."""
    from app import upkeep

    typer.echo(run(upkeep.back_up(boot(online=False), file)))


@cli.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], forget: ForgetSecrets = False) -> None:
    """Load a backup into a database that holds no data."""
    from app import upkeep

    typer.echo(run(upkeep.restore(boot(online=False), file, forget)))


@cli.command()
def rotate_key(forget: ForgetSecrets = False) -> None:
    """Put the stored secrets under a new master key.

    Stop the service first. The new key is QUORUM_NEW_MASTER_KEY, or is generated if the old one is in master.key.
    """
    from app import upkeep

    typer.echo(run(upkeep.rotate_key(boot(online=False), forget)))


@config.command("check")
def check_config(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)] = Path(".github/quorum.yml"),
    account: Annotated[bool, typer.Option("--account", help="It is the file of the .github repository.")] = False,
) -> None:
    """Say whether a repository file is valid, and if not, where and why."""
    from app.review.workspace import repository_file, settings
    from app.source.formats.text import decoded

    declared = settings.AccountSettings if account else settings.FileSettings
    faults = repository_file.parse(decoded(file.read_bytes()), declared).faults
    typer.echo("\n".join(f"{file}:{fault.line}: {fault.cause}" for fault in faults) or f"{file} is valid.")
    raise typer.Exit(1 if faults else 0)


@token.command("create")
def create_token(
    workspace_id: Annotated[int, typer.Argument(min=1, max=2**63 - 1)],
    days: Annotated[int | None, typer.Option(min=1, max=3650, help="Until it expires. Default: never.")] = None,
    repository: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one. Repeatable.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change and spend nothing.")] = False,
    may_dismiss: Annotated[bool, typer.Option("--may-dismiss", help="It can also dismiss and defer.")] = False,
) -> None:
    """Print a token for a workspace, whose id is its installation's. The settings page can revoke it."""
    from app.mcp import new_token

    typer.echo(run(with_services(new_token.create, workspace_id, days, repository or [], read_only, may_dismiss)))


@cli.command()
def review(
    base: Annotated[str | None, typer.Option(metavar="REF", help="Default: upstream or default branch.")] = None,
    head: Annotated[str | None, typer.Option(metavar="REF", help="This commit, with no uncommitted work.")] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Of the uncommitted work, only what is staged.")] = False,
    pushed: Annotated[bool, typer.Option("--pushed", help="In a pre-push hook: what is being pushed.")] = False,
    remote: Remote = None,
    level: Annotated[str | None, typer.Option("--level", metavar="LEVEL", help="Default: as configured.")] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME", help="Default: as configured.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Read again what an earlier review has read.")] = False,
    prove: Annotated[bool, typer.Option("--prove", help="Prove findings by running the code, sandboxed.")] = False,
    estimate: Annotated[bool, typer.Option("--estimate", help="Print the likely cost, and call no model.")] = False,
    as_json: AsJson = False,
    as_sarif: Annotated[bool, typer.Option("--sarif", help="Print the result as SARIF 2.1.0.")] = False,
    version: Version = False,
) -> None:
    """Review the current branch, uncommitted work included.

    With QUORUM_SERVER and QUORUM_TOKEN, your team's Quorum does the review.

    Exits with 0 if the check would pass, 1 if it would fail, 2 if the review could not start and 3 if it is incomplete.
    """
    from app.local import Options, hook, reviewing, sarif, terminal
    from app.source.git.local import Target

    if (head is not None) + staged + pushed > 1:
        raise typer.BadParameter("Give only one of --head, --staged and --pushed.")
    if as_sarif and (as_json or estimate):
        raise typer.BadParameter("--sarif goes with neither --json nor --estimate.")
    options = Options(None if level is None else _level(level), model, full, prove)
    if not (targets := run(hook.pushed(base, remote)) if pushed else [Target(base, head, staged)]):
        return
    results = run((reviewing.estimate if estimate else reviewing.review)(boot(), targets, options))
    if as_sarif:
        _print(sarif.log(results))
    else:
        for result in results:
            (_print if as_json else terminal.show_estimate if estimate else terminal.show)(result)
    failures = [] if estimate else [status for status in map(terminal.exit_status, results) if status]
    raise typer.Exit(min(failures, default=0))


@cli.command()
def dismiss(
    finding: Annotated[str, typer.Argument(help="Such as F1.")],
    reason: Annotated[list[str], typer.Argument(help="Why it is wrong.")],
    head: Annotated[str, typer.Option(metavar="REF", help="The branch that was reviewed.")] = "HEAD",
) -> None:
    """Dismiss a finding of this branch's last review, so that it no longer counts."""
    from app.local import reviewing, terminal

    dismissed = run(reviewing.dismiss(boot(), head, finding, reason))
    terminal.say(f"Dismissed {dismissed['id']}: {dismissed['title']}")


@hooks.command()
def install() -> None:
    """Install a pre-push hook in this clone."""
    from app.local import hook

    typer.echo(run(hook.install()))


@hooks.command()
def uninstall() -> None:
    """Remove it again."""
    from app.local import hook

    typer.echo(run(hook.uninstall()))


@cli.command()
def backtest(
    only_list: Annotated[bool, typer.Option("--list", help="Print the regressions as JSON; call no model.")] = False,
    blame: Annotated[bool, typer.Option("--blame", help="Add those that blame suggests, as less sure.")] = False,
    cases: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A list such as --list's.")] = None,
    head: Annotated[str, typer.Option(metavar="REF", help="The history to read.")] = "HEAD",
    limit: Annotated[int | None, typer.Option(min=0, help="Of regressions. Default: 20, or all of a list.")] = None,
    merges: Annotated[int, typer.Option(min=0, help="Recent merges to review, for comments and cost.")] = 10,
    model: Annotated[list[str] | None, typer.Option(metavar="PROVIDER:NAME", help="Repeat it to compare.")] = None,
    level: Annotated[list[str] | None, typer.Option("--level", metavar="LEVEL", help="Repeat it to compare.")] = None,
    judge: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME", help="Default: the first model.")] = None,
    budget: Annotated[float | None, typer.Option(min=0, metavar="DOLLARS", help="Stop once this is spent.")] = None,
    jobs: Annotated[int, typer.Option(min=1, max=16, help="Reviews at once.")] = 4,
    out: Annotated[Path, typer.Option(file_okay=False, help="A folder for the report.")] = Path("quorum-backtest"),
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Spend without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Review this repository's past regressions, to learn what would have been caught and at what price.

    Nothing is posted. Run again, it goes on where it stopped. Exits with 3 if some of it is left to do.
    """
    from app.local.backtest.cases import Selection, list_regressions

    selection = Selection(head, cases, blame, limit, merges)
    if only_list:
        return _print([case.model_dump() for case in run(list_regressions(selection))])
    from app.local.backtest import report, running

    levels = [_level(each) for each in level or []]
    plan = running.Plan(selection, model or [], levels, judge, budget, jobs, ask=not yes)
    report.make_folder(out)
    results = run(running.backtest(boot(), plan))
    page = report.write(results, out)
    (_print if as_json else report.show)(results)
    typer.echo(f"The report is {page}.", err=True)
    raise typer.Exit(3 if results["unfinished"] else 0)


@cli.command()
def environment(
    base: Annotated[str | None, typer.Option(metavar="REF", help="Default: the default branch.")] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME", help="Default: as configured.")] = None,
    test: Annotated[str | None, typer.Option(metavar="COMMAND", help="Run this in quorum.yml's environment.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Write a new one, even if there is one that works.")] = False,
) -> None:
    """Try the environment for proofs in .github/quorum.yml, or have an agent write one. Prints it as YAML.

    Exits with 0 if it works, 1 if it does not and 2 if it could not be tried.
    """
    from app.local.environment import try_or_write

    if not (text := run(try_or_write(boot(), base, model, test, again))):
        raise typer.Exit(1)
    typer.echo(text, nl=False)


def _level(text: str) -> "Level":
    """Validates --level. Typer cannot, since importing the settings would slow every command."""
    from pydantic import TypeAdapter, ValidationError

    from app.review.workspace.settings import Level

    try:
        return TypeAdapter[Level](Level).validate_python(text)
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"], param_hint="--level") from None


def _print(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def main() -> None:
    from app.store.errors import Misconfigured, Refused, Unavailable

    try:
        cli()
    except (Misconfigured, Refused, Unavailable, OSError) as error:
        typer.echo(f"quorum: {error}", err=True)
    except Exception as error:  # noqa: BLE001  Python would exit with 1, which stands for a failed review
        from app import logs

        logs.crash(error)
    raise SystemExit(CANNOT_RUN)
