import numpy as np
import pytest

import icl
from icl.analysis import unpack_trajectories
from tests.notebooks.execution import run_chapter


def test_chapter_reference_pool_and_lrpg_agree(model_directory, encoder_directory, results_directory, monkeypatch):
    changes = {"model": model_directory, "encoder": encoder_directory, "shots": 3, "trajectories": 2, "queries": 12}
    with pytest.raises(icl.IclError, match="run `icl reference --profile quick -p model"):
        icl.reference_pool("quick", **changes)
    run_chapter("q3_geometry", "quick", stop_before="## One prompt", **changes)
    task = icl.load_task("toy_errands")
    model = icl.load_model(model_directory)
    monkeypatch.delattr("icl.models.checkpoint.Checkpoint.load_weights")  # Another dimension needs no model.
    variables = run_chapter("q3_geometry", "quick", **changes, dims=3)
    pool = icl.reference_pool("quick", **changes, dims=3)

    volumes, signs = zip(*pool.entries.values(), strict=True)
    assert volumes == pytest.approx(variables["volumes"][0][list(pool.entries)].tolist())
    assert list(signs) == np.sign(variables["effects"][0]).tolist()
    guided = icl.LRPG(icl.DPP(task.pool, encoder=encoder_directory), task, model, pool, shots=3, prompts=2)
    assert guided.volume == pytest.approx(pool.entries["toy_errands"][0], abs=1e-4)
    assert guided.direction == variables["decisions"][0]["toy_errands"]
    first_row = variables["source_results"].head(1)
    assert first_row["rand_mc"][0][1] == pytest.approx(icl.rand_mc_log_volume(unpack_trajectories(first_row), 5)[0])
    assert {*variables["outcomes"], *variables["same_order"]} == {"unresolved"}
