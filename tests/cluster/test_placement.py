import pytest

from rungway.cluster.backlog import Backlog
from rungway.cluster.options import Options
from rungway.cluster.placement import Beginning, Needs, Placement, place
from rungway.cluster.units import Shard, Unit
from rungway.jobs import InputError

MODEL = Needs(gpu_memory=10, memory=10)
H100 = {"CPU": 16, "GPU": 2, "accelerator_type:H100": 1, "gpu_memory": 80, "memory": 25}
L4 = {"CPU": 2, "GPU": 4, "accelerator_type:L4": 1, "gpu_memory": 24, "memory": 25}
PLAIN = {"CPU": 16, "memory": 25}


@pytest.mark.parametrize(
    ("needs", "nodes", "options", "began_on", "expected", "room"),
    [
        (MODEL, [H100, PLAIN], {"workers": 4}, None, Placement(4, 1, "H100"), 2),
        (MODEL, [H100, L4], {}, None, Placement(0, 1, "L4"), 4),
        (MODEL, [H100, L4], {}, "H100", Placement(4, 1, "H100"), 2),
        (MODEL, [H100, L4], {"gpu_type": "h100", "gpus": 0.25}, "L4", Placement(2, 0.25, "H100"), 8),
        (Needs(gpu_memory=40), [L4], {}, None, Placement(1, 2, "L4"), 2),
        (Needs(gpu_memory=64, gpu_counts=[1, 2, 4, 8]), [L4], {}, None, Placement(2, 4, "L4"), 1),
        (Needs(gpu_memory=99, gpu_counts=[1, 3, 9]), [L4], {}, None, Placement(2, 4, "L4"), 1),
        (MODEL, [{"CPU": 1, "GPU": 1}], {}, None, Placement(1, 1), 1),
        (MODEL, [PLAIN], {}, None, Placement(8), 2),
        (MODEL, [H100], {}, "CPU", Placement(8), 2),
        (MODEL, [H100], {"gpus": 0}, "H100", Placement(8), 2),
        (MODEL, [PLAIN], {"gpus": 1, "wait": 60}, None, Placement(1, 1), 0),
        (Needs(most_per_node=4), [PLAIN], {"workers": 1}, None, Placement(4), 4),
        (Needs(), [L4, PLAIN], {}, None, Placement(1), 18),
    ],
)
def test_placement(needs, nodes, options, began_on, expected, room):
    placement = place(needs, nodes, Options(**options), began_on and Beginning(began_on))
    assert (placement, sum(map(placement.room, nodes))) == (expected, room)


@pytest.mark.parametrize(
    ("nodes", "options", "began_on", "message"),
    [
        ([L4], {}, "H100", r"this run began on H100\); the cluster has 4 L4"),
        ([PLAIN], {}, "H100", "has no GPU"),
        ([H100, H100], {"gpus": 4}, None, "a worker with 4 GPU"),
        ([{"memory": 9}], {}, None, "0 CPU"),
        ([H100], {"gpus": 1.5}, None, "--gpus 1.5"),
    ],
)
def test_what_cannot_be_placed_is_refused_at_once(nodes, options, began_on, message):
    with pytest.raises(InputError, match=message):
        place(MODEL, nodes, Options(**options), began_on and Beginning(began_on))


def test_rungs_take_turns_and_then_gain_replicas():
    backlog = Backlog()
    for rung, count in (("bf16", 2), ("w8", 9), ("w4", 3)):
        backlog.add(Unit(rung, {}, count, 1, group=rung), (Shard(n, n, n + 1) for n in range(count)), count)
    served = []
    for _ in range(4):
        served.append(backlog.group_for("", served))
    assert served == ["bf16", "w8", "w4", "w8"]
    assert backlog.group_for("bf16", served) == "bf16"  # an actor keeps its rung while that has work
    assert [shard.number for shard in backlog.take("bf16", lambda _: 5)[1]] == [0, 1]
    assert (backlog.has("bf16"), backlog.group_for("bf16", ["bf16", "w8"]), len(backlog)) == (False, "w4", 12)
