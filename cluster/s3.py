"""S3-compatible storage. Credentials come from each process's own environment or profile, and are never passed on."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import cache
from json import JSONDecodeError
from typing import Any

from obstore.exceptions import GenericError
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
CREDENTIALS_SECONDS = 360  # obstore asks again 5 minutes before that; botocore renews what expires within 15
ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")

_issued: set[str] = set()  # the secrets that profiles have given


def parse(url: str) -> tuple[str, str]:
    """The bucket and the prefix. A refusal does not repeat the URL, which may hold a password."""
    match = re.fullmatch(r"s3://([\w.-]+)((?:/[^/@?#]+)*)/?", url, re.IGNORECASE)
    if not match or {".", ".."} & set(match[2].split("/")):
        raise InputError(
            "a run is stored in a folder or at s3://BUCKET/PREFIX, with any credentials in the environment"
        )
    return match[1], match[2].lstrip("/")


def has_credentials(environment: Mapping[str, str]) -> bool:
    paired = any(all(map(environment.get, pair)) for pair in PAIRED_CREDENTIALS)
    return paired or any(map(environment.get, CREDENTIALS))


@cache  # one pool of connections for each process
def open_bucket(url: str) -> S3Store:
    bucket, prefix = parse(url)
    settings = _profile_settings()
    endpoints = [settings.get("endpoint", ""), *(os.environ.get(name, "") for name in ENDPOINTS)]
    return S3Store(
        bucket,
        prefix=prefix or None,
        client_options={"allow_http": any(x.startswith("http://") for x in endpoints), "timeout": timedelta(minutes=5)},
        retry_config={"max_retries": 3},
        **settings,
    )


def may_pass(error: Exception, cause: str) -> bool:
    """An outage or a rate limit may pass. A refusal will not, nor a full disk."""
    if "External AWS credential provider" in cause:  # a renewal failed, after the first had worked
        return True
    if "ExpiredToken" in cause and not _from_environment():
        with suppress(InputError):  # some tools renew keys by rewriting the profile, which is read once
            _profile_settings()
            open_bucket.cache_clear()
        return True
    refused = re.search(r"status code: (?!408|429)(4\d\d|501|507)|redirect", cause) and "RequestTimeout" not in cause
    return isinstance(error, GenericError) and not refused


def redacted(message: str) -> str:
    """A server's refusal may quote the key that it refused."""
    for secret in filter(None, [*map(os.environ.get, SECRETS), *_issued]):
        message = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", message)
    return re.sub(r"<(AWSAccessKeyId|Token-0|CanonicalRequest|CanonicalRequestBytes)>[^<]*", r"<\1>***", message)


def _from_environment() -> bool:
    """As in AWS's own tools, keys come before a named profile, and that before a machine's role."""
    if os.environ.get("AWS_PROFILE"):
        return bool(os.environ.get("AWS_ACCESS_KEY_ID"))
    return has_credentials(os.environ)


def _profile_settings() -> dict[str, Any]:
    """The region and server of a profile in ~/.aws, and its credentials, where the environment gives none."""
    import botocore.session  # slow to import, and most runs do without it
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError, ClientError

    session = botocore.session.Session()
    settings = {}
    try:
        endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
        if endpoint and not any(map(os.environ.get, ENDPOINTS)):
            settings["endpoint"] = endpoint
        if region := os.environ.get("AWS_REGION") or session.get_config_variable("region"):
            settings["region"] = region
        if not _from_environment():
            settings["credential_provider"] = _profile_credentials(session)
    except (BotoCoreError, ClientError, OSError, JSONDecodeError) as error:
        cause = redacted(str(error))
        raise InputError(f"S3: the profile in ~/.aws, or its credential_process, fails: {cause}; mend it") from None
    return settings


def _profile_credentials(session: Any) -> Callable[[], Any]:
    from obstore.auth.boto3 import Boto3CredentialProvider

    session.get_component("credential_provider").remove("iam-role")  # which asks a metadata server
    if session.get_credentials() is None:
        raise InputError(
            "S3 needs credentials on every node: a profile in ~/.aws, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or for an instance's role AWS_METADATA_ENDPOINT"
        )
    provider = Boto3CredentialProvider(session, ttl=timedelta(seconds=CREDENTIALS_SECONDS))

    def provide() -> Any:
        credentials = provider()
        _issued.update(value for value in credentials.values() if isinstance(value, str))
        return credentials

    provide()
    return provide
