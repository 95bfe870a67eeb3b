"""A study's secrets, which are kept in a file apart from its folder, and all that is derived from them."""

import base64
import hashlib
import hmac
import os
import re
import secrets
from pathlib import Path
from typing import Self

from pydantic import Field

from ...cluster.errors import InputError
from ..inputs.specs import Spec, load_spec


class StudyKeys(Spec):
    key: str = Field(min_length=32)
    token: str = Field(min_length=16)  # the researcher's

    @classmethod
    def generated(cls) -> Self:
        return cls(key=f"key-{secrets.token_hex(32)}", token=f"token-{secrets.token_hex(16)}")

    def keyed_hash(self, purpose: str, text: str = "") -> str:
        return hmac.new(self.key.encode(), f"{purpose}:{text}".encode(errors="replace"), "sha256").hexdigest()

    def id_hash(self, platform_id: str) -> str:
        return self.keyed_hash("id", platform_id.strip().casefold())

    def return_code(self, randomness: str) -> str:
        """Of 80 bits, in four groups."""
        letters = base64.b32encode(bytes.fromhex(self.keyed_hash("code", randomness))[:10]).decode()
        return "-".join(re.findall("....", letters))

    def completion_code(self, session: int) -> str:
        return self.keyed_hash("completion", str(session))[:8].upper()


def tidy_code(typed: str) -> str:
    """A return code as it was issued, however it was typed. No code holds 0, 1 or 8, which look like letters."""
    letters = re.sub("[^A-Z0-9]", "", typed.upper()).translate(str.maketrans("018", "OIB"))
    return "-".join(re.findall(".{1,4}", letters))


def code_hash(code: str) -> str:
    return hashlib.sha256(tidy_code(code).encode()).hexdigest()


def read_or_create_keys(path: Path) -> StudyKeys:
    if path.exists():
        return load_spec(path, StudyKeys)
    keys = StudyKeys.generated()
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"key: {keys.key}\ntoken: {keys.token}\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"cannot write the key file {path}: {error.strerror}; choose another with --key") from None
    return keys
