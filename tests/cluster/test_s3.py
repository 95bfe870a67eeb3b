"""Credentials and refusals, against a server that answers as each test says."""

import json
import os
import re
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import botocore.utils
import pytest

from rungway.cluster import s3
from rungway.cluster.storage import StorageError, Store
from rungway.jobs import InputError


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        key, region = re.search(r"Credential=(\w+)/\d+/([\w-]+)", self.headers["Authorization"]).groups()
        self.server.seen.append((key, region))
        status, code = self.server.answer(key)
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.end_headers()
        self.wfile.write(f"<Error><Code>{code}</Code><Message>key {key}</Message></Error>".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """With an empty ~/.aws and no AWS variable. `profile` writes one that names the server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(botocore.utils.IMDSFetcher, "_fetch_metadata_token", lambda _: pytest.fail("asked metadata"))
    (tmp_path / ".aws").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        http.seen, http.answer = [], lambda _key: (200, "")

        def profile(lines, header="default"):
            place = f"region = eu-north-1\nendpoint_url = http://127.0.0.1:{http.server_port}"
            (tmp_path / ".aws/config").write_text(f"[{header}]\n{place}\n{lines}\n")

        http.profile = profile
        s3.open_bucket.cache_clear()
        yield http
        s3.open_bucket.cache_clear()
        http.shutdown()


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = secret"


def patient_store():
    store = Store("s3://runs/a")
    store.retry_timeout = 30
    return store


@pytest.mark.parametrize(("status", "code"), [(400, "RequestTimeout"), (429, "TooManyRequests"), (408, "Timeout")])
def test_a_passing_refusal_is_retried_and_logged(server, caplog, status, code):
    server.profile(keys("FIRST"))
    server.answer = lambda _key: (200, "") if "Retrying" in caplog.text else (status, code)
    patient_store().put("key", b"x")
    assert re.search(f"Retrying in 0.5 s to write key: .*{code}", caplog.text) and "FIRST" not in caplog.text


def test_a_key_that_a_refusal_quotes_is_hidden_even_if_it_is_not_known_here():
    refusal = "<AWSAccessKeyId>OF_A_ROLE</AWSAccessKeyId><Token-0>abc</Token-0><Code>Denied</Code>"
    assert s3.redacted(refusal) == "<AWSAccessKeyId>***</AWSAccessKeyId><Token-0>***</Token-0><Code>Denied</Code>"


def test_another_refusal_is_final(server):
    server.profile(keys("FIRST"))
    server.answer = lambda _key: (400, "InvalidRequest")
    with pytest.raises(StorageError, match="InvalidRequest"):
        patient_store().put("key", b"x")
    assert server.seen == [("FIRST", "eu-north-1")]


def test_a_named_profile_whose_keys_are_rewritten_is_read_again(server, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "lab")
    server.profile(keys("OLD"), "profile lab")
    patient_store().put("key", b"x")
    server.profile(keys("NEW"), "profile lab")
    server.answer = lambda key: (400, "ExpiredToken") if key == "OLD" else (200, "")
    patient_store().put("key", b"x")
    assert [key for key, _ in server.seen] == ["OLD", "OLD", "NEW"]


def test_credentials_are_renewed_before_they_expire(server, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "CREDENTIALS_SECONDS", 0)

    def issue(name):
        expiry = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        issued = {"Version": 1, "AccessKeyId": name, "SecretAccessKey": "s", "SessionToken": "t", "Expiration": expiry}
        (tmp_path / "issued").write_text(json.dumps(issued))

    server.profile(f"credential_process = {sys.executable} -c \"print(open('{tmp_path}/issued').read())\"")
    for name in ("FIRST", "SECOND"):
        issue(name)
        patient_store().put("key", b"x")
    (tmp_path / "issued").unlink()  # so the next renewal fails, for a while
    threading.Timer(1, issue, ["THIRD"]).start()
    patient_store().put("key", b"x")
    assert [key for key, _ in server.seen] == ["FIRST", "SECOND", "THIRD"]


def test_without_credentials_no_metadata_server_is_asked(server, monkeypatch):
    server.profile("")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
    with pytest.raises(InputError, match="S3 needs credentials on every node"):
        patient_store().put("key", b"x")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(InputError, match="absent"):
        patient_store().put("key", b"x")
    assert not server.seen


def test_keys_in_the_environment_still_go_to_the_profiles_server(server, monkeypatch):
    server.profile(keys("PROFILE"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "VARIABLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert s3.open_bucket("s3://runs/a").config["endpoint"].startswith("http://127.0.0.1")
    patient_store().put("key", b"x")
    assert server.seen == [("VARIABLE", "eu-north-1")]


def test_a_credential_process_that_is_missing_is_named(server):
    server.profile("credential_process = /absent/program")
    with pytest.raises(InputError, match="credential_process"):
        patient_store().get("key")
