"""S3-compatible storage. Credentials come from each process's own environment, and are never passed on."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta

from obstore.store import S3Store

from .errors import InputError

# Given none of these, the library would ask a cloud metadata server that the user never named.
CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_METADATA_ENDPOINT",
)
PAIRED_CREDENTIALS = (
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def parse(url: str) -> tuple[str, str]:
    """The bucket and the prefix. A refusal does not repeat the URL, which may hold a password."""
    match = re.fullmatch(r"s3://([\w.-]+)((?:/[^/@?#]+)*)/?", url, re.IGNORECASE)
    if not match or {".", ".."} & set(match[2].split("/")):
        raise InputError(
            "a run is stored in a folder or at s3://BUCKET/PREFIX, with any credentials in the environment"
        )
    return match[1], match[2].lstrip("/")


def require_credentials(environment: Mapping[str, str]) -> None:
    if not any(map(environment.get, CREDENTIALS)) and not any(all(map(environment.get, x)) for x in PAIRED_CREDENTIALS):
        raise InputError(
            "S3 needs credentials on every node: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or for an instance's role AWS_METADATA_ENDPOINT"
        )


def open_bucket(url: str) -> S3Store:
    bucket, prefix = parse(url)
    require_credentials(os.environ)
    endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    return S3Store(
        bucket,
        prefix=prefix or None,
        client_options={"allow_http": any(x.startswith("http://") for x in endpoints), "timeout": timedelta(minutes=5)},
        retry_config={"max_retries": 3},
    )


def redacted(message: str) -> str:
    """A server's refusal may quote the key that it refused."""
    for secret in filter(None, map(os.environ.get, SECRETS)):
        message = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", message)
    return message
