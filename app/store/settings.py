"""The operator's settings."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import AfterValidator, Field, HttpUrl, SecretStr

from app.store.layers import AnyCase, Declared, Entries, Logins, Names

MOST = 10**9  # seconds or rounds; far more would overflow a time or an integer in the database


def host_and_port(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError("write it as host:port, such as 127.0.0.1:8780")
    return host.strip("[]") or "0.0.0.0", int(port)


def _address(address: str) -> str:
    host_and_port(address)
    return address


def _url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url, re.IGNORECASE):
        raise ValueError("give a URL that starts with https:// or http://, with no password or query")
    HttpUrl(url)  # refuses a host or port that cannot be
    return url.rstrip("/")


def _origin(url: str) -> str:
    """As a browser writes it, since it is compared with what browsers send."""
    origin = HttpUrl(url)
    if origin.path != "/":
        raise ValueError(f"give a host with no path: leave out {origin.path}. A path prefix does not work")
    return str(origin).rstrip("/")


def _trimmed(secret: SecretStr) -> SecretStr:
    return SecretStr(secret.get_secret_value().strip("\ufeff \t\r\n"))


def _private_key(secret: SecretStr) -> SecretStr:
    pem = secret.get_secret_value().replace("\\n", "\n")  # many hosts allow no line break in a variable
    try:
        load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError):
        raise ValueError("give the whole content of the App's .pem file, not its path") from None
    return SecretStr(pem)


def _proof_host(entry: str) -> str:
    """It goes into the proxy's configuration."""
    host = re.sub(r"^https?://|/.*", "", entry.strip().lower())
    if not re.fullmatch(r"((\*\.)?[a-z0-9][a-z0-9_.-]*|\[[0-9a-f:]+\])(:[1-9][0-9]{0,4})?", host):
        raise ValueError(f"write {entry!r} like pypi.org, *.example.com, 10.0.0.5:8080 or [fd00::5]")
    return host


def _default_data_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/quorum")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "quorum"


Effort = Literal["auto", "off", "low", "medium", "high", "xhigh", "max"]
Address = Annotated[str, AfterValidator(_address)]
Url = Annotated[str, AfterValidator(_url)]
Origin = Annotated[Url, AfterValidator(_origin)]
Secret = Annotated[SecretStr, AfterValidator(_trimmed)]


class Boot(Declared):
    """Needed before there is a database, so set only by variable."""

    database_url: Secret | None = Field(
        None,
        title="Database",
        description="A PostgreSQL 14+ URL; an ordinary owner role is enough. Unset: a private cluster.",
    )
    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = Field(
        default_factory=_default_data_dir,
        title="Data folder",
        description="For the git cache and private cluster. `~/.local/share/quorum`, or `/var/lib/quorum` as root.",
    )
    master_key: Secret | None = Field(
        None,
        title="Master key",
        description="32 bytes in base64 that encrypt stored secrets. A private cluster has its own, in `master.key`.",
    )
    gateway_addr: Address = Field(
        "0.0.0.0:8780", title="Gateway address", description="Webhooks, health, MCP and the maintainers' pages."
    )
    admin_addr: Address = Field("127.0.0.1:8781", title="Console address", description="The operator's console.")
    git_cache_megabytes: int = Field(
        10_000, ge=1, title="Git cache size", description="Past this, the repositories least recently used are dropped."
    )
    log_format: Annotated[Literal["auto", "text", "json"], AnyCase] = Field(
        "auto", title="Log format", description="`text`, `json`, or `auto` for text on a terminal and JSON off one."
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = Field(
        "info", title="Log level", description="`debug`, `info`, `warning` or `error`."
    )


class Instance(Declared):
    """Set on the console or by variable, and in force without a restart."""

    public_url: Origin | None = Field(
        None, title="Public URL", description="Where GitHub and maintainers reach the gateway, with no path."
    )
    github_url: Origin = Field(
        "https://github.com",
        title="GitHub URL",
        description="github.com, NAME.ghe.com, or else a GitHub Enterprise Server.",
    )
    github_app_id: str | None = Field(None, title="App ID", description="From the App's settings page on GitHub.")
    github_private_key: Annotated[Secret, AfterValidator(_private_key)] | None = Field(
        None, title="Private key", description="The content of the App's `.pem` file."
    )
    github_webhook_secret: Secret | None = Field(
        None, title="Webhook secret", description="Without one, every webhook is refused and only polling works."
    )
    github_client_id: str | None = Field(None, title="Client ID", description="Lets maintainers sign in with GitHub.")
    github_client_secret: Secret | None = Field(None, title="Client secret", description="Goes with the client ID.")
    admitted_accounts: Logins = Field(
        [], title="Admitted accounts", description="Users and organizations that get reviews, besides the App's owner."
    )
    poll_seconds: float = Field(
        60, ge=0.1, le=MOST, title="Poll interval", description="Seconds between polls of GitHub."
    )
    model: str | None = Field(
        None,
        title="Model",
        description="`PROVIDER:NAME`. The providers are `anthropic`, `openai`, `azure`, `bedrock`, `vertex`, `gemini`, "
        "`openrouter`, `deepseek`, `mistral`, `ollama`, and `openai-chat` for any Chat Completions server.",
    )
    model_base_url: Url | None = Field(None, title="Model URL", description="Unset: the provider's own.")
    model_api_key: Secret | None = Field(
        None, title="Model API key", description="Unset: the provider's usual variable, or the cloud's own credentials."
    )
    fallback_model: str | None = Field(
        None, title="Fallback model", description="Asked when the model fails or refuses."
    )
    model_effort: Annotated[Effort, AnyCase] = Field(
        "auto",
        title="Reasoning effort",
        description="`auto` asks for reasoning at the provider's usual effort. Or `off`, `low`, `medium`, `high`, "
        "`xhigh`, `max`.",
    )
    model_timeout_seconds: float = Field(
        600, gt=0, le=MOST, title="Model timeout", description="Seconds for one model call."
    )
    model_concurrency: int = Field(
        64, ge=1, title="Model calls at once", description="For each provider, on each replica. The rest wait."
    )
    rounds_at_once: int = Field(
        24,
        ge=1,
        le=MOST,
        title="Rounds at once",
        description="Across all replicas. Workspaces and authors take turns, and each workspace can run a few more.",
    )
    review_timeout_seconds: float = Field(
        1800, gt=0, le=MOST, title="Review timeout", description="Seconds after which a round ends as `incomplete`."
    )
    transcript_days: int = Field(
        90, ge=1, title="Transcript retention", description="Days for which transcripts and prompts are kept."
    )
    uninstall_days: int = Field(
        7, ge=0, title="Grace period", description="Days after an uninstall until the workspace's data is deleted."
    )
    proofs: Annotated[Literal["off", "trusted", "all"], AnyCase] = Field(
        "off",
        title="Proofs",
        description="Whose pull requests are run in a sandbox to prove findings: nobody's (`off`), those of authors "
        "with write access and any that a maintainer allows (`trusted`), or `all`.",
    )
    proof_hosts: Annotated[list[Annotated[str, AfterValidator(_proof_host)]], Entries] = Field(
        [], title="Hosts for installing", description="Where dependencies may come from, such as `pypi.org`."
    )
    proof_folders: Names = Field(
        [], title="Folders for proofs", description="More runtimes to show, read-only. Each one's `bin` is on the PATH."
    )
    proof_seconds: float = Field(60, gt=0, le=1800, title="Time for a proof", description="Seconds for one run.")
    proof_megabytes: int = Field(1024, ge=16, le=65_536, title="Memory for a proof", description="MB for one run.")
    proofs_at_once: int = Field(2, ge=1, le=64, title="Proofs at once", description="On each replica. The rest wait.")
    environment_megabytes: int = Field(
        10_000, ge=1, title="Disk for dependencies", description="Past this, those least recently used are dropped."
    )

    @property
    def has_app(self) -> bool:
        return bool(self.github_app_id and self.github_private_key)
