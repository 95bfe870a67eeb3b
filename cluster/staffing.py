"""Reaches Ray, checks its nodes, and opens a pool of actors on them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .connection import connected
from .errors import InputError
from .nodes import Admission, code_digest, live_nodes, local_gpu_memory, survey
from .options import Options
from .placement import Needs, place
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
        admission, nodes = Admission(*claim, options.address and code_digest()), live_nodes()
        if options.address or len(nodes) > 1 or not claim[0].folder:  # a caller's own Ray may lack the credentials
            surveyed = list(survey(admission).values())
        else:
            surveyed = [({**node, **local_gpu_memory()}, None) for node in nodes.values()]
        placement = place(needs, [node for node, _ in surveyed], options, began_on)
        for node, objection in surveyed:
            if objection and placement.room(node):
                raise InputError(objection)
        pool = Pool(worker, placement, admission, options, notify)
        try:
            yield pool
        finally:
            pool.close()
