import numpy as np
import pytest
import safetensors.torch
import torch

from rungway.capture.direction_files import read_direction
from rungway.capture.errors import Unusable

DEPTH, HIDDEN = 4, 8
ROWS = torch.randn(DEPTH + 1, HIDDEN, generator=torch.Generator().manual_seed(0))
EACH = ROWS[:DEPTH]


def read(tmp_path, suffix, saved, layers):
    path = tmp_path / f"d{suffix}"
    if suffix == ".safetensors":
        safetensors.torch.save_file({key: tensor.clone() for key, tensor in saved.items()}, path)
    elif suffix == ".npz":
        np.savez(path, **saved)
    elif suffix == ".npy":
        np.save(path, saved)
    else:
        torch.save(saved, path)
    return read_direction(path, "calm", layers, DEPTH, HIDDEN)


@pytest.mark.parametrize(
    ("suffix", "saved", "layers", "rows"),
    [
        (".pt", torch.nn.Parameter(ROWS[0]), [2], [0]),
        (".pt", {"vector": ROWS[0], "scale": torch.tensor(2), "note": "x"}, [2], [0]),
        (".npy", ROWS[0].numpy(), [2], [0]),
        (".safetensors", {"any": EACH}, [1], [1]),
        (".safetensors", {"any": EACH}, [2, 0, 3, 1], [2, 0, 3, 1]),
        (".safetensors", {"any": ROWS[:2]}, [3, 1], [0, 1]),
        (".safetensors", {"layer_19": ROWS[0]}, [2], [0]),
        (".npz", {"other": ROWS.numpy(), "calm": EACH.numpy()}, [3, 1], [3, 1]),
        (".pt", [row[None] for row in EACH], [2, 0], [2, 0]),
        (".pt", ROWS, [2, 0], [3, 1]),
        (".pt", {2: ROWS[2], 1: ROWS[1]}, [1, 2], [1, 2]),
        (".pt", {"calm": {-1: ROWS[3], -2: ROWS[2]}, "other": {3: ROWS[0]}}, [3], [3]),
        (".safetensors", {f"layers.{n}": ROWS[n] for n in range(DEPTH)}, [3, 1], [3, 1]),
    ],
)
def test_each_layer_gets_its_own_row(tmp_path, suffix, saved, layers, rows):
    expected = torch.nn.functional.normalize(ROWS[rows])
    np.testing.assert_allclose(read(tmp_path, suffix, saved, layers), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("saved", "layers", "cause"),
    [
        (ROWS[:3], [2, 0, 1], "by layer number or in the order"),
        (ROWS, [3], "after the final norm"),
        (ROWS[:2], [1], "a row for each of the model's 4 layers"),
        (ROWS[0], [1, 2], "a row for each"),
        (EACH.T, [1], r"shape \(8, 4\)"),
        (torch.zeros(1).expand(10**9, HIDDEN), [1], "shape"),
        ({n + 1: EACH[n] for n in range(DEPTH)}, [1], "count from elsewhere"),
        ({2: ROWS[2]}, [1], r"no tensor 'calm\|L1'"),
        ({3: ROWS[0], -1: ROWS[1]}, [3], "two of its keys"),
        ({"a": ROWS[0], "b": ROWS[1]}, [1], "it holds a, b"),
        (ROWS[0] * 1j, [1], "real numbers"),
    ],
)
def test_an_ambiguous_or_unfit_tensor_is_refused(tmp_path, saved, layers, cause):
    with pytest.raises(Unusable, match=cause):
        read(tmp_path, ".pt", saved, layers)


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("suffix", [".pt", ".npy", ".npz"])
def test_no_code_is_run(tmp_path, suffix):
    saved = np.array([Touching(tmp_path / "ran")])
    with pytest.raises(Unusable, match="could run code"):
        read(tmp_path, suffix, {"calm": saved} if suffix == ".npz" else saved, [1])
    assert not (tmp_path / "ran").exists()
