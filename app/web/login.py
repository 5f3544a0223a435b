"""Makes the operator's one-time link to the console."""

import shlex
import sysconfig
from pathlib import Path

from app.store.settings import host_and_port
from app.store.store import Store
from app.web import sessions


def local_url(address: str) -> str:
    """Returns the URL at which a browser on this machine reaches a listener."""
    host, port = host_and_port(address)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def command() -> str:
    """Returns the command that runs this installation from any shell, whatever its PATH."""
    script = Path(sysconfig.get_path("scripts"), "quorum")
    return shlex.quote(str(script)) if script.exists() else "quorum"


async def one_time_link(store: Store) -> str:
    return f"{local_url(store.boot.admin_addr)}/login?token={await sessions.begin(store.db, 'link')}"
