"""Reaches Ray, checks its nodes, and opens a pool of actors on them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from .connection import connected
from .errors import InputError
from .nodes import Admission, code_digest, live_nodes, local_gpu_memory, survey
from .options import Options
from .placement import Needs, Node, Placement, place
from .pool import Pool
from .storage import Store
from .units import Worker


@contextmanager
def staffed(
    worker: Callable[[], Worker],
    needs: Needs,
    options: Options,
    claim: tuple[Store, str],
    began_on: str | None,
    notify: Callable[[str | None], None],
) -> Iterator[Pool]:
    """`claim` is the driver's store and its lock's key, which every node that would work must see."""
    with connected(options.address):
        admission = Admission(*claim, options.address and code_digest())

        def placed() -> Placement:
            surveyed = _surveyed(admission, options)
            placement = place(needs, [node for node, _ in surveyed], options, began_on)
            for node, objection in surveyed:
                if objection and placement.room(node):
                    raise InputError(objection)
            return placement

        placement = placed()
        if options.wait and not any(map(placement.room, live_nodes().values())):
            # Only the first node tells whether workers get GPUs, and how many they need.
            with closing(Pool(worker, placement, admission, options, notify)) as waiting:
                waiting.await_node()
            notify(None)
            placement = placed()
        with closing(Pool(worker, placement, admission, options, notify)) as pool:
            yield pool


def _surveyed(admission: Admission, options: Options) -> list[tuple[Node, str | None]]:
    nodes = live_nodes()
    if options.address or len(nodes) > 1 or not admission.store.folder:  # a caller's own Ray may lack the credentials
        return list(survey(admission).values())
    return [({**node, **local_gpu_memory()}, None) for node in nodes.values()]
