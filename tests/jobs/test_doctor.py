import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import torch
from served import needs_vllm
from studies import Study
from study_folder import StudyFolder
from tiny import save_tiny
from workspace import contents

from rungway import jobs
from rungway.capture import attention, self_checks
from rungway.capture.errors import Unusable
from rungway.capture.generation.records import Server
from rungway.cluster.nodes import code_digest
from rungway.cluster.placement import Needs, Placement
from rungway.cluster.storage import Store
from rungway.jobs.diagnosis import driver, probes
from rungway.jobs.diagnosis.requirements import Requirements
from rungway.scripts.benchmarks.hosted_judge import HostedJudge
from rungway.scripts.benchmarks.testbed import free_port


def verdicts(found):
    return [(check["name"], check["passed"]) for check in found["checks"]]


def test_a_study_is_checked_whole_and_nothing_is_left(tmp_path, shared_ray):
    with HostedJudge() as judge:
        study = StudyFolder(tmp_path, judge={"server": {"url": judge.url, "model": "judge"}})
        before = contents(tmp_path)
        found = jobs.doctor(study.path, out=tmp_path / "new/run", gpus=0)
    names = ["plan", "placement", "versions", "storage", "storage", "model", "memory", "judge", "fast path"]
    assert verdicts(found) == [(name, True) for name in names], found
    assert judge.replies.total() == 1 and "max_tokens" in found["checks"][-2]["detail"]
    assert contents(tmp_path) == before and not (tmp_path / "new").exists()


def test_each_failure_is_one_check_with_its_fix(tmp_path, rungway):
    study = Study(tmp_path, "import absent_library\ndef simulate(rng): return {}")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/run.json").write_text('{"format": 2, "kind": "capture"}')
    found = json.loads(rungway("doctor", study.path, "--out", tmp_path / "other", "--json", code=1).stdout)
    failed = {check["name"]: check["detail"] for check in found["checks"] if not check["passed"]}
    assert failed.keys() == {"plan", "storage", "model"} and ("versions", True) in verdicts(found)
    assert "holds a capture run" in failed["storage"] and "absent_library" in failed["model"]
    assert "absent.yaml" in rungway("doctor", tmp_path / "absent.yaml", code=2).stderr


def test_every_gpu_gets_a_visit_and_one_of_them_tries_vllm():
    required = Requirements(engines=["auto", "server"])
    visits = driver._worker_visits("node", {"GPU": 4}, Placement(1, 2), Needs(60), required)
    on_gpus = [[probe.name for probe in visit.probes] for visit in visits if visit.gpus == 1]
    assert on_gpus == [["gpu memory", "fast path", "vllm"], *[["gpu memory", "fast path"]] * 3]
    assert visits[1].probes[0].run.args == (30, True)


def test_a_wrong_attention_kernel_is_found(monkeypatch):
    attend = attention._attend
    monkeypatch.setattr(attention, "_attend", lambda q, k, v, scale, *_: attend(q, k, v, scale, 256, 0))
    with pytest.raises(Unusable, match="differs from a plain pass"):
        self_checks.check_capture(False)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_fast_path_of_a_gpu():
    assert "compiled" in self_checks.check_capture(True)


@needs_vllm
def test_vllm_is_tried():
    assert "generates" in probes.vllm(True)


def test_what_a_node_lacks_is_named(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "vllm", None)
    monkeypatch.setitem(sys.modules, "gguf", None)
    torn = save_tiny(tmp_path / "torn")
    os.truncate(torn / "model.safetensors", 9000)
    store = Store(tmp_path / "out")
    store.put("seen/driver", b"")
    for check, fix in [
        (lambda: probes.versions("other", {}, True), "install the same one"),
        (lambda: probes.versions(code_digest(), {"torch": "0.1"}, True), "and the driver 0.1. Install the same"),
        (lambda: probes.memory(2e9, 1e9), "use a larger node"),
        (lambda: probes.models([probes.Model(str(tmp_path / "absent"), None)]), "same path on every node"),
        (lambda: probes.models([probes.Model(str(tmp_path), None)]), "no tokenizer"),
        (lambda: probes.models([probes.Model(str(tmp_path), None, True, False)]), "fetch or save them again"),
        (lambda: probes.models([probes.Model(str(torn), None)]), "fetch or copy it again"),
        (lambda: jobs.doctor(address=f"http://127.0.0.1:{free_port()}"), "nothing answers at"),
        (lambda: probes.storage(store, "unseen", 0), "put --out on a shared folder"),
        (lambda: probes.storage(store, "seen", 1e18), "free some"),
        (lambda: probes.vllm(True), "uv sync --extra vllm"),
    ]:
        with pytest.raises(jobs.InputError, match=fix):
            check()
    with pytest.raises(Unusable, match="pip install gguf"):
        probes.format_libraries({"q4_0": "gguf"})


def test_a_judge_that_ignores_the_schema_fails():
    class Chatty(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"choices": [{"finish_reason": "stop", "message": {"content": "Very polite!"}}]}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Chatty) as http:
        Thread(target=http.handle_request).start()
        with pytest.raises(jobs.InputError, match=r"Very polite.*keep to a JSON schema"):
            probes.judge_server(Server(f"http://127.0.0.1:{http.server_port}/v1", "m"), {}, None)
