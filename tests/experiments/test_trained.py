import icl
from icl.experiments.methods.trained import TrainedMethod
from icl.storage.manifest import read_manifest
from tests import tiny
from tests.grids import publish_grid, run_grid


def test_published_picks_serve_another_model_and_published_scores_another_training(
    build_grid, model_directory, encoder_directory, tmp_path, monkeypatch
):
    recipe = {"teacher": model_directory, "encoder": encoder_directory, "layers": 1, "instances": 12, "candidates": 3}
    grid = build_grid(samplers=["ceil(source=toy_notices)"], recipe=recipe, queries=3)
    first = run_grid(grid)
    publish_grid(grid)
    monkeypatch.setenv("ICL_HOME", str(tmp_path / "reader"))
    monkeypatch.delattr("icl.training.teacher.Teacher._score_batches")
    rerun = run_grid(grid | {"model": tiny.save_model(tiny.build_reference_model("llama"), tmp_path / "other")})
    assert not (tmp_path / "reader/samplers").exists()
    assert rerun["picks"].map(list).tolist() == first["picks"].map(list).tolist()
    assert set(run_grid(grid | {"queries": 4})["weights"]) == set(rerun["weights"]) == set(read_manifest().trained)


def test_experiment_never_mixes_two_trainings(build_grid, model_directory, encoder_directory, monkeypatch):
    def run_with_weights(query_count, weights_hash):
        def build_sampler(self, plan, executor):
            plan.set_weights_hash(weights_hash)
            return icl.BM25(plan.task.pool)

        monkeypatch.setattr(TrainedMethod, "build_sampler", build_sampler)
        recipe = {"teacher": model_directory, "encoder": encoder_directory}
        return run_grid(build_grid(samplers="epr", queries=query_count, recipe=recipe))["weights"].tolist()

    assert run_with_weights(2, "first") == ["first"] * 2
    assert run_with_weights(3, "second") == run_with_weights(3, "third") == ["second"] * 3
