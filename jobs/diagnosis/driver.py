"""Decides which checks each node gets, and gathers them."""

import math
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ...capture.errors import Unusable
from ...cluster.connection import connected
from ...cluster.errors import InputError, WorkFailed
from ...cluster.folder import STAMP, Folder
from ...cluster.nodes import code_digest, survey
from ...cluster.options import Options
from ...cluster.placement import Beginning, Needs, Node, NoRoom, Placement, place
from ...cluster.storage import StorageError, Store
from ...cluster.visits import CheckResult, NodeCheck, Visit, make_visits, node_names
from ..kinds import plan
from ..stages.memory import CPU_WORKERS_PER_NODE, RUNTIME_BYTES
from . import probes
from .requirements import Requirements, requirements_of

DRIVER = "driver"
STORAGE_FIX = "check this node's mounts, permissions and AWS settings"
VLLM_FIX = "mend what vLLM printed, reinstall it with `uv sync --extra vllm`, or set `engine: transformers`"
TORCH_FIX = "check that torch suits the GPU's driver, and that the node has a C compiler and Python's headers"


def doctor(
    config: str | Path | None = None,
    *,
    address: str | None = None,
    out: str | Path | None = None,
    gpus: float | None = None,
    gpu_type: str | None = None,
    in_place: bool = False,
) -> dict[str, Any]:
    """Check every node of a cluster, or this machine, for a config and for the storage at `out`.

    `address` is a cluster's, as for `run`, or its Jobs API, as for `submit`, with its `in_place`. Each of the
    result's `checks` has a `node`, a `name`, whether it `passed` and a `detail`, which names the fix if it did not.
    """
    options = Options(address=address, gpus=gpus, gpu_type=gpu_type)
    if address and address.startswith(("http://", "https://")):
        from ..remote import remote_doctor

        return remote_doctor(config, address, out, in_place, {"gpus": gpus, "gpu_type": gpu_type})
    required = Requirements() if config is None else requirements_of(Path(config))
    store = None if out is None else Store(out)
    checks: list[CheckResult] = []
    with connected(address), ExitStack() as stack:
        planned = {} if config is None else _planned(Path(config), checks)
        shared = _storage_probe(store, required, planned, stack, checks) if store else None
        began = Folder(store).beginning() if store and shared else None
        everywhere = [_versions_probe(required), _temporary_probe(store, required, planned), shared, *required.models]
        names = node_names()
        nodes = {}
        for node, (resources, objection) in survey(None).items():
            if objection:
                checks.append(CheckResult(names.get(node, node), "versions", False, objection))
            else:
                nodes[node] = resources
        needs = _needs(planned) if required.captures else Needs()
        placement = _placed(needs, nodes, options, began, checks)
        visits = []
        for node, resources in nodes.items():
            visits.append(Visit(node, [probe for probe in everywhere if probe]))
            # Without a config there is no one placement, so every node that has room for any work is tried.
            own = placement if config else Placement(0, 1) if resources.get("GPU") and gpus != 0 else Placement(1)
            if own and own.room(resources):
                visits += _worker_visits(node, resources, own, needs, required)
        checks += make_visits(visits, (InputError, Unusable))
    checks.sort(key=lambda check: (check.node != DRIVER, check.node))
    return {"passed": all(check.passed for check in checks), "checks": list(map(asdict, checks))}


def _planned(config: Path, checks: list[CheckResult]) -> dict[str, Any]:
    """A failure here is one check among others, since it may be this machine's access to the model."""
    try:
        planned = plan(config)
    except (InputError, WorkFailed) as error:
        checks.append(CheckResult(DRIVER, "plan", False, str(error)))
        return {}
    unchecked = planned.get("unchecked")
    checks.append(CheckResult(DRIVER, "plan", not unchecked, unchecked or f"{config} and its inputs are sound"))
    return planned


def _needs(planned: Mapping[str, Any]) -> Needs:
    """Where the model's size is not known, any GPU will do."""
    counts = planned.get("gpu_counts", Needs.gpu_counts)
    return Needs(planned.get("gpu_bytes", 1), planned.get("cpu_bytes", 0), CPU_WORKERS_PER_NODE, counts)


def _placed(
    needs: Needs, nodes: Mapping[str, Node], options: Options, began: Beginning | None, checks: list[CheckResult]
) -> Placement | None:
    try:
        placement = place(needs, list(nodes.values()), options, began)
    except NoRoom as error:
        detail = f"{error.problem}, or start such a node so that it can be checked"
        checks.append(CheckResult(DRIVER, "placement", False, detail))
        return None
    room = sum(map(placement.room, nodes.values()))
    checks.append(CheckResult(DRIVER, "placement", True, f"each worker gets {placement}, and there is room for {room}"))
    return placement


def _versions_probe(required: Requirements) -> NodeCheck:
    check = partial(probes.versions, code_digest(), probes.numerical_versions(), required.captures)
    return NodeCheck("versions", check, "install the driver's rungway and its dependencies on this node")


def _temporary_probe(store: Store | None, required: Requirements, planned: Mapping[str, Any]) -> NodeCheck:
    copies_rungs = required.kind == "study" and store and not store.folder  # a worker loads an export from a folder
    check = partial(probes.temporary_folder, planned.get("gpu_bytes", 0) if copies_rungs else 0)
    return NodeCheck("storage", check, "set TMPDIR to a writable folder")


def _storage_probe(
    store: Store, required: Requirements, planned: Mapping[str, Any], stack: ExitStack, checks: list[CheckResult]
) -> NodeCheck | None:
    """None if even the driver cannot use the store."""
    try:
        if required.kind:
            Folder(store).require_room_for(required.kind, required.writes)
        else:
            store.require_writable()
        needed = 0 if store.holds(STAMP) else planned.get("disk_bytes", 0)  # some of it is stored already
        prefix = stack.enter_context(_trial_files(store))
    except (InputError, StorageError) as error:
        fix = "" if isinstance(error, InputError) else "; mend that, or choose another --out"
        checks.append(CheckResult(DRIVER, "storage", False, f"{error}{fix}"))
        return None
    return NodeCheck("storage", partial(probes.storage, store, prefix, needed), STORAGE_FIX)


@contextmanager
def _trial_files(store: Store) -> Iterator[str]:
    """A prefix that holds a file of the driver's. Afterwards the storage is as it was."""
    prefix = f"doctor-{uuid.uuid4().hex}"
    created = [path for path in (store.folder, *store.folder.parents) if not path.exists()] if store.folder else []
    try:
        store.put_new(f"{prefix}/driver", b"driver")
        yield prefix
    finally:
        with suppress(StorageError, OSError):
            store.delete_all(prefix)
            for path in created:
                path.rmdir()


def _worker_visits(
    node: str, resources: Node, placement: Placement, needs: Needs, required: Requirements
) -> list[Visit]:
    """One for each GPU, or one for the CPU, and one for each server."""
    on_gpus = bool(placement.gpus) and required.captures
    allotted = resources.get("memory", math.inf) + resources.get("object_store_memory", 0)
    memory = partial(probes.memory, RUNTIME_BYTES if on_gpus else needs.memory, allotted)
    visits = [Visit(node, [probe]) for probe in (NodeCheck("memory", memory, "free some memory"), *required.servers)]
    if not required.captures:
        return visits
    with_vllm = "vllm" in required.engines or (on_gpus and "auto" in required.engines)
    each = [NodeCheck("fast path", partial(probes.fast_path, on_gpus), TORCH_FIX)]
    if on_gpus:
        on_one = needs.gpu_memory * (int(1 / placement.gpus) if placement.gpus < 1 else 1 / placement.gpus)
        each.insert(0, NodeCheck("gpu memory", partial(probes.gpu_memory, on_one, with_vllm), TORCH_FIX))
    first = list(each)
    if with_vllm:
        check = partial(probes.vllm, "vllm" in required.engines)
        first.append(NodeCheck("vllm", check, VLLM_FIX, shows_output=True))
    others = int(resources["GPU"]) - 1 if on_gpus else 0
    return [*visits, Visit(node, first, int(on_gpus)), *[Visit(node, each, 1)] * others]
