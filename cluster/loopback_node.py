"""One node of a test cluster on loopback: `python -m rungway.cluster.loopback_node RAY_PARAMS_AS_JSON`.

`ray start` will not join a cluster while Ray is held to loopback, so this starts a node as Ray's own
`cluster_utils` does, but in a process of its own, which a test can kill.
"""

import json
import sys
import time

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.utils import write_ray_address

if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    settings = RayParams(
        node_ip_address="127.0.0.1", min_worker_port=0, max_worker_port=0, node_manager_port=0, **given
    )
    node = Node(settings, head="gcs_address" not in given)
    write_ray_address(node.gcs_address, node.get_temp_dir_path())  # or a job may join another Ray on this machine
    print("Node is up", flush=True)
    while not {"raylet", "gcs_server"} & {kind for kind, _ in node.dead_processes()}:
        time.sleep(0.5)
