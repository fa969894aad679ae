"""The `paper` profile's whole grid of methods, at the smallest sizes and on models that need no download."""

from tests import tiny


def build_small_paper_profile(directory, model, encoder, file):
    """`file` has labeled rows, and is a task beside two built-in ones. Further tiny models are saved in `directory`."""
    file_task = {"file": str(file)}
    chat_model = tiny.save_chat_model(directory / "chat")
    recipe = {"teacher": model, "encoder": encoder, "layers": None, "instances": 5, "candidates": 2}
    recipe |= {"subsets": 2, "subset_size": 2, "epr_epochs": 1, "ceil_epochs": 1}
    return {
        "extends": "paper",
        "model": model,
        "encoder": encoder,
        "recipe": recipe,
        "tasks": [file_task, "toy_errands", "toy_sums"],
        "shots": 2,
        "queries": 3,
        "pool_size": 12,
        "trajectories": 2,
        "budgets": [40, 200],
        "sweep_shots": 5,
        "max_new_tokens": 3,
        "trial_rows": 2,
        "trained_on": ["toy_errands"],
        "prototypes": [chat_model, f"{chat_model}|cot"],
        "other_models": [tiny.save_model(tiny.build_seq2seq_model(), directory / "t5")],
        "second_encoder": tiny.save_model(tiny.build_reference_model("llama"), directory / "second_encoder"),
        "focus_tasks": ["toy_sums"],
        "focus_queries": 3,
        "bank_size": 9,
        "chapters": {
            "q2_heatmaps": {
                "tasks": [file_task, "toy_errands"],
                "reranker_tasks": ["toy_errands"],
                "reranker_recipe": dict(recipe),
            },
            "model_ladder": {"models": [model]},
            "leaderboard": {"trained_tasks": ["toy_errands"]},
            "your_task": file_task,
            "walkthrough": {"task": file_task},
            "dps_benchmarks": {"more_shots": [1]},
        },
    }
