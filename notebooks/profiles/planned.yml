# The sizes of book/plan.md that `published` does not have yet. `icl measure --profile planned` measures the difference.
extends: published
chapters:
  interventions:
    secondary_queries: 300
    replication_models: [HuggingFaceTB/SmolLM2-135M]
    diversity_models: [HuggingFaceTB/SmolLM2-360M]
  q2_heatmaps:
    reranker_tasks: [sst5, mrpc, qnli, mnli, commonsense_qa, swag]
  lrpg_tables:
    padded_queries: 400
  model_ladder:
    models: [EleutherAI/gpt-neo-125m, HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-360M]
    queries: 200
    large_models: [HuggingFaceTB/SmolLM2-1.7B]
    size_contrast: [HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-1.7B]
  leaderboard:
    queries: 300
    samplers: [hybrid, coverage(target=query), set-bsr, mmr, vote-k, topk-cone, balanced]
    choice_samplers: [mdl]
    ladder_models: [HuggingFaceTB/SmolLM2-135M, HuggingFaceTB/SmolLM2-360M]
    large_models: [HuggingFaceTB/SmolLM2-1.7B]
