"""The shipped RayCluster, put through the parts of Ray that would read it. No Kubernetes takes part."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import jsonschema
import kubernetes_validate as kubernetes
import pytest
import yaml
from ray._common.usage import usage_lib
from ray.autoscaler._private import resource_demand_scheduler as v1
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.node_provider_availability_tracker import NodeAvailabilitySummary
from ray.autoscaler.v2 import scheduler as v2
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.utils import ResourceRequestUtil

from rungway import configs
from rungway.cluster import pool
from rungway.cluster.executor import ExecutorRequest
from rungway.cluster.options import Options
from rungway.cluster.placement import Beginning, Needs, place
from rungway.scripts.benchmarks.testbed import RayCluster

CAPTURE = Needs(gpu_memory=10**10, memory=10**10, most_per_node=8)


@pytest.fixture
def manifest():
    text = (Path(configs.__file__).with_name("cluster") / "kuberay.yaml").read_text()
    return json.loads(json.dumps(yaml.safe_load(text)))  # so that no two parts are one object


def head(manifest):
    return manifest["spec"]["headGroupSpec"]


def workers(manifest):
    return manifest["spec"]["workerGroupSpecs"][0]


def container(group):
    return group["template"]["spec"]["containers"][0]


def variables(holder, secret):
    """What Kubernetes makes of `env`, given the keys of the secret `rungway`."""
    found = {}
    for entry in holder["env"]:
        if "value" in entry:
            found[entry["name"]] = entry["value"]
        else:
            reference = entry["valueFrom"]["secretKeyRef"]
            assert reference["name"] == "rungway"
            found[entry["name"]] = secret[reference["key"]]
    return found


def autoscaling_config(manifest):
    return _derive_autoscaling_config_from_ray_cr(manifest | {"metadata": {"name": "rungway", "namespace": "default"}})


def demands(manifest, needs, began_on=None, **options):
    """What each of a real pool's actors asks Ray for while the cluster has only its head."""
    options = Options(workers=3, wait=3600, **options)
    node = autoscaling_config(manifest)["available_node_types"]["headgroup"]["resources"]
    with mock.patch("ray.remote") as remote, mock.patch.object(pool, "live_nodes", return_value={"head": node}):
        request = ExecutorRequest(object, needs, options, None, "", began_on and Beginning(began_on), print)
        pool.Pool(request, place(needs, [node], options, request.began_with), None).grow(100)
    asked = [call.kwargs for call in remote.return_value.options.call_args_list]
    amounts = [{"CPU": actor["num_cpus"], "GPU": actor["num_gpus"], **actor["resources"]} for actor in asked]
    return [{name: amount for name, amount in actor.items() if amount} for actor in amounts]


def added_by_v1(manifest, wanted):
    config, provider = autoscaling_config(manifest), mock.Mock()
    provider.node_tags.return_value = {"ray-node-kind": "head", "ray-user-node-type": "headgroup"}
    limits = (config[key] for key in ("available_node_types", "max_workers", "head_node_type", "upscaling_speed"))
    scheduler = v1.ResourceDemandScheduler(provider, *limits)
    return dict(scheduler.get_nodes_to_launch(["head"], {}, wanted, {}, [], {}, [], NodeAvailabilitySummary({}))[0])


def added_by_v2(manifest, wanted):
    config = AutoscalingConfig(autoscaling_config(manifest), skip_content_hash=True)
    request = v2.SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=config.get_node_type_configs(),
        max_num_nodes=config.get_max_num_nodes(),
        resource_requests=ResourceRequestUtil.group_by_count([ResourceRequestUtil.make(one) for one in wanted]),
    )
    added = Counter()
    for launch in v2.ResourceDemandScheduler().schedule(request).to_launch:
        added[launch.instance_type] += launch.count
    return {group: count for group, count in added.items() if group != "headgroup"}


both_autoscalers = pytest.mark.parametrize("added", [added_by_v1, added_by_v2])


@both_autoscalers
@pytest.mark.parametrize(
    ("needs", "given", "nodes"),
    [
        pytest.param(CAPTURE, {"gpu_type": "H100"}, 3, id="type"),
        pytest.param(CAPTURE, {}, 1, id="a first node to look at"),
        pytest.param(CAPTURE, {"gpus": 1}, 3, id="any GPU"),
        pytest.param(CAPTURE, {"gpus": 0.5, "gpu_type": "H100"}, 2, id="halves"),
        pytest.param(CAPTURE, {"began_on": "H100"}, 3, id="resumed"),
        pytest.param(CAPTURE, {"began_on": "H100", "gpus": 1}, 3, id="resumed with --gpus"),
        pytest.param(Needs(), {}, 1, id="simulation"),
    ],
)
def test_actors_make_the_autoscaler_add_nodes_from_zero(manifest, added, needs, given, nodes):
    assert added(manifest, demands(manifest, needs, **given)) == {"gpu": nodes}


@both_autoscalers
def test_no_node_is_added_for_a_type_that_the_group_does_not_declare(manifest, added):
    assert added(manifest, demands(manifest, CAPTURE, gpu_type="A100")) == {}
    del workers(manifest)["rayStartParams"]["resources"]
    assert added(manifest, demands(manifest, CAPTURE, gpu_type="H100")) == {}


def test_the_declared_type_survives_the_shell_that_starts_ray(manifest):
    command = f"printf %s {workers(manifest)['rayStartParams']['resources']}"
    assert json.loads(subprocess.check_output(["bash", "-c", command])) == {"accelerator_type:H100": 1}


def test_env_alone_lets_a_worker_see_that_the_head_is_ready(manifest, tmp_path):
    """KubeRay's wait-gcs-ready container repeats this command, and copies `env` but not `envFrom`."""
    with RayCluster({"RAY_AUTH_MODE": "token"}, jobs_api=False) as cluster:
        given = variables(container(workers(manifest)), {"RAY_AUTH_TOKEN": cluster.client["RAY_AUTH_TOKEN"]})
        given |= {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        check = [Path(sys.executable).with_name("ray"), "health-check", "--address", cluster.address]
        assert subprocess.run(check, env=given, capture_output=True).returncode == 0
        del given["RAY_AUTH_TOKEN"]
        assert subprocess.run(check, env=given, capture_output=True).returncode != 0


def test_every_container_has_the_token_and_those_that_work_have_the_other_keys(manifest):
    working = [container(head(manifest)), container(workers(manifest))]
    for holder in (*working, manifest["spec"]["autoscalerOptions"]):
        expected = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "secret", "RAY_USAGE_STATS_ENABLED": "0"}
        assert variables(holder, {"RAY_AUTH_TOKEN": "secret"}).items() >= expected.items()
    assert [holder["envFrom"] for holder in working] == [[{"secretRef": {"name": "rungway"}}]] * 2


def test_the_head_asks_no_metadata_server(manifest, tmp_path):
    def asks():
        with mock.patch.object(usage_lib, "get_cloud_from_metadata_requests", return_value="") as ask:
            usage_lib.get_cluster_config_to_report(str(tmp_path / "ray_bootstrap_config.yaml"))
        return ask.called

    assert asks()
    before_ray = " ".join(container(head(manifest))["args"])
    assert "ray start" not in before_ray  # or KubeRay would leave out its own command
    subprocess.run(["bash", "-c", before_ray], env={**os.environ, "HOME": str(tmp_path)}, check=True)
    assert not asks()


def test_kubernetes_knows_every_field_of_the_pods(manifest):
    pods = [{"apiVersion": "v1", "kind": "Pod", **group(manifest)["template"]} for group in (head, workers)]
    for pod in pods:
        kubernetes.validate(pod, "1.34", strict=True)
    pods[0]["spec"]["containers"][0]["environment"] = []
    with pytest.raises(kubernetes.ValidationError):
        kubernetes.validate(pods[0], "1.34", strict=True)


def closed(schema):
    """Kubernetes refuses fields that a schema does not name, where JSON Schema allows them."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: closed(inner) for name, inner in schema["properties"].items()}
        schema.setdefault("additionalProperties", schema.get("x-kubernetes-preserve-unknown-fields", False))
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = closed(schema[key])
    return schema


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="set KUBERAY_CRD to KubeRay's ray.io_rayclusters.yaml")
def test_kuberay_knows_every_field(manifest):
    definition = yaml.safe_load(Path(os.environ["KUBERAY_CRD"]).read_text())["spec"]
    versions = {f"{definition['group']}/{version['name']}": version for version in definition["versions"]}
    validator = jsonschema.Draft4Validator(closed(versions[manifest["apiVersion"]]["schema"]["openAPIV3Schema"]))
    validator.validate(manifest)
    workers(manifest)["mostReplicas"] = 4
    assert not validator.is_valid(manifest)
