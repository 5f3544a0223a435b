"""A secret goes only to the address that it was given for. While another address is set, the secret is withheld."""

from app.store import layers
from app.store.database import Tx, lock
from app.store.layers import Resolved, Stored
from app.store.settings import Instance
from app.store.vault import Vault

WITHHELD = "withheld"  # the origin of such a secret, whose value is then None
GITHUB_SECRETS = ("github_private_key", "github_webhook_secret", "github_client_secret")


def of(settings: Instance) -> dict[str, str]:
    """Where each secret would be sent under these settings."""
    provider = (settings.model or "").partition(":")[0].strip().lower()
    model_server = f"{provider} {settings.model_base_url or ''}"
    return {"model_api_key": model_server, **dict.fromkeys(GITHUB_SECRETS, settings.github_url)}


def resolve(stored: Stored) -> Resolved[Instance]:
    """The settings, without any secret that was given for another address.

    A stored secret belongs to the address that was set when it was saved, and one from a variable to the variables'.
    """
    everything = layers.resolve(Instance, {"database": stored.values})
    variables = layers.resolve(Instance, {}).values
    usable, withheld = dict(stored.values), dict[str, None]()
    for key, address in of(everything.values).items():
        if key in usable and stored.given_for.get(key, address) == address:
            continue
        usable.pop(key, None)
        variable_fits = getattr(variables, key) and of(variables)[key] == address
        if getattr(everything.values, key) and not variable_fits:
            withheld[key] = None
    return layers.resolve(Instance, {"database": usable, WITHHELD: withheld})


async def bind(tx: Tx, vault: Vault) -> None:
    """Ties each stored secret that has no address yet to the one that is set now."""
    await lock(tx, "settings")
    settings = resolve(await layers.stored(tx, vault)).values
    await tx.executemany(
        "UPDATE settings SET given_for = $2 WHERE workspace_id IS NULL AND key = $1 AND given_for IS NULL",
        of(settings).items(),
    )
    await tx.execute("UPDATE web_sessions SET github_url = $1 WHERE github_url IS NULL", settings.github_url)
