import errno
import hashlib
import resource
import threading
import uuid
from unittest import mock

import pytest

from rungway.cluster import s3 as s3_module
from rungway.cluster import storage
from rungway.cluster.lock import Lock
from rungway.cluster.storage import StorageError, Store
from rungway.jobs import InputError
from rungway.scripts.benchmarks.outages import Relay


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return Store(tmp_path / "run")
    request.getfixturevalue("s3")
    return Store(f"s3://runs/{uuid.uuid4()}/é x/")


def test_a_folder_and_a_bucket_behave_alike(store, monkeypatch):
    monkeypatch.setattr(storage, "S3_PAGE", 2)
    assert (store.get("a/0"), list(store.list("a")), store.holds("a")) == (None, [], False)
    keys = ["a/0", "a/1", "a/b c/é+%.json", "a/z", "a/zz"]
    assert all(store.put_new(key, b"first") for key in [*keys, "ab"])
    assert (store.put_new("a/0", b"second"), store.put_new("a/0", b"first")) == (False, True)
    store.put("a/1", b"second")
    assert sorted(entry.key for entry in store.list("a")) == keys
    store.delete("a/z")
    store.delete("a/z")
    assert list(store.map(store.get, keys)) == [b"first", b"second", b"first", None, b"first"]


def test_a_checksum_is_of_the_whole_file_small_or_large(store):
    for key, data in (("small", b"x"), ("a b/é+%.bin", bytes(range(256)) * 5000)):
        store.put(key, data)
        assert store.checksum(key) == hashlib.sha256(data).hexdigest()
    assert store.checksum("absent") is None


def test_of_many_drivers_that_start_at_once_one_gets_the_folder(store):
    store.put("run.json", b"")
    together, winners = threading.Barrier(6), []

    def claim():
        together.wait()
        with pytest.raises(InputError, match="another rungway"):
            winners.append(Lock(store))
            Lock(store)

    threads = [threading.Thread(target=claim) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert len(winners) == 1
    winners[0].release()
    Lock(store).release()


def test_an_outage_is_waited_out_only_by_a_running_job(s3, monkeypatch):
    with Relay(s3.port) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        store = Store(f"s3://runs/{uuid.uuid4()}")
        relay.down.set()
        with pytest.raises(InputError, match="AWS_ENDPOINT_URL"):
            store.require_writable()
        store.retry_timeout = 60
        threading.Timer(3, relay.down.clear).start()
        assert store.put_new("a", b"kept")
        assert store.get("a") == b"kept"


def test_a_full_disk_fails_at_once_and_leaves_no_half_file(tmp_path):
    store, limits = Store(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    store.retry_timeout = 3600
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(StorageError, match="cannot write a in"):
            store.put_new("a", bytes(100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert store.get("a") is None


def test_a_missing_bucket_is_named(s3):
    with pytest.raises(InputError, match="NoSuchBucket"):
        Store("s3://absent/run").require_writable()


def test_credentials_are_neither_guessed_nor_repeated(monkeypatch):
    assert not s3_module.has_credentials({"AWS_WEB_IDENTITY_TOKEN_FILE": "with no role"})
    with pytest.raises(InputError) as refusal:
        Store("s3://key:hunter2@runs/a")
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAEXAMPLE")
    assert s3_module.redacted("no such key: AKIAEXAMPLE") == "no such key: ***"


def test_a_disks_fault_is_never_taken_for_absence(tmp_path):
    store = Store(tmp_path)
    store.put("job/receipt", b"done")
    with mock.patch("os.stat", side_effect=OSError(errno.ESTALE, "Stale file handle")):
        for look in (store.get, store.holds, lambda _key: list(store.list("job"))):
            with pytest.raises(StorageError, match="Stale file handle"):
                look("job/receipt")
