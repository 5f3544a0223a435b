"""Encryption of stored secrets under the master key."""

import base64
import os

from cryptography.fernet import Fernet, InvalidToken

from app.store.database import Tx
from app.store.errors import Misconfigured, Refused


def new_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


class Vault:
    def __init__(self, key: str | None) -> None:
        try:
            self._fernet = Fernet(key.translate(str.maketrans("+/", "-_"))) if key else None
        except ValueError:
            raise Misconfigured("The master key must be 32 bytes in base64: try `openssl rand -base64 32`.") from None

    @property
    def usable(self) -> bool:
        return self._fernet is not None

    def opens(self, sealed: str) -> bool:
        try:
            self.unseal(sealed)
        except Misconfigured:
            return False
        return True

    def seal(self, secret: str) -> str:
        if not self._fernet:
            raise Refused("Secrets cannot be stored without a master key. Set QUORUM_MASTER_KEY and restart.")
        return self._fernet.encrypt(secret.encode()).decode()

    def unseal(self, sealed: str) -> str:
        if not self._fernet:
            raise Misconfigured("The database holds secrets. Set QUORUM_MASTER_KEY to the key that sealed them.")
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            raise Misconfigured(
                "The master key is not the one that sealed this database's secrets. Set QUORUM_MASTER_KEY to that key."
            ) from None


async def key_check(tx: Tx) -> str | None:
    """A fixed text, encrypted under the database's master key. A key that decrypts it is the right one."""
    sealed: str | None = await tx.fetchval("SELECT witness FROM master_key")
    return sealed


async def seal_for_storage(tx: Tx, vault: Vault, secret: str) -> str:
    """Encrypts a secret. Refuses if this process missed a key rotation, since no other could decrypt the result."""
    sealed, check = vault.seal(secret), await key_check(tx)
    if check and not vault.opens(check):
        raise Refused("The master key has been rotated. Restart Quorum with the new key.")
    return sealed
