"""Reaches Ray, checks its nodes, and opens a pool of actors on them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from .connection import connected
from .errors import InputError
from .executor import ExecutorRequest
from .machine import local_gpu_memory
from .nodes import Admission, code_digest, live_nodes, survey
from .placement import Placement, place
from .pool import Pool


@contextmanager
def open_pool(request: ExecutorRequest) -> Iterator[Pool]:
    options = request.options
    with connected(options.address):
        admission = Admission(request.store, request.claim, options.address and code_digest())
        placement = _placed(request, admission)
        if options.wait and not any(map(placement.room, live_nodes().values())):
            # Only the first node tells whether workers get GPUs, and how many they need.
            with closing(Pool(request, placement, admission)) as waiting:
                waiting.await_node()
            request.notify(None)
            placement = _placed(request, admission)
        with closing(Pool(request, placement, admission)) as pool:
            yield pool


def _placed(request: ExecutorRequest, admission: Admission) -> Placement:
    nodes = live_nodes()
    if request.options.address or len(nodes) > 1 or not request.store.folder:  # a caller's Ray may lack credentials
        surveyed = list(survey(admission).values())
    else:
        surveyed = [({**node, **local_gpu_memory()}, None) for node in nodes.values()]
    placement = place(request.needs, [node for node, _ in surveyed], request.options, request.began_with)
    for node, objection in surveyed:
        if objection and placement.room(node):
            raise InputError(objection)
    return placement
