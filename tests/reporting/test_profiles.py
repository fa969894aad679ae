import pytest

import icl
from icl.reporting.profiles import list_profiles, load_profile

Q1 = "q1_correlations"


def list_configs(profile, chapter, changes=None):
    page = load_profile(profile, chapter, changes)[chapter]
    return list(dict.fromkeys(request.config for request in page.chapter.build_requests(page.parameters)))


@pytest.mark.parametrize("name", list_profiles())
def test_built_in_profile_requests_experiments(name):
    assert list_configs(name, Q1)


def test_paper_profile_has_the_reference_settings():
    config = list_configs("paper", Q1)[0]
    assert (config.shots, config.pool_size, config.keep_repeats, config.rule) == (50, None, True, "sequence")


def test_later_and_narrower_settings_take_precedence(tmp_path):
    (tmp_path / "base.yml").write_text("extends: quick\nseed: 1\nchapters: {q1_correlations: {queries: 7, seed: 2}}")
    (tmp_path / "mine.yml").write_text("extends: base.yml\nqueries: 9\nscale: 1e-3")
    pages = load_profile(tmp_path / "mine.yml", changes={"tasks": "sst5, swag,sst5"})
    assert pages[Q1].parameters.items() >= {"queries": 9, "seed": 2, "scale": 0.001, "tasks": ["sst5", "swag"]}.items()
    assert pages["walkthrough"].parameters["seed"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_extends_the_chosen_profile(tmp_path, encoding):
    (tmp_path / "mine.yml").write_text("# Café\nshots: 3\n", encoding=encoding, newline="\r\n")
    assert load_profile(tmp_path / "mine.yml", base="quick") == load_profile("quick", changes={"shots": 3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shot: 3", "Did you mean 'shots'"),
        ("shots: 3\nshots: 4", "'shots' is set twice.*line 2"),
        ("shots: yes", "'shots' cannot be True"),
        ("shots: [", "as YAML"),
        ("", "name: value"),
        ("- shots", "name: value"),
        ("extends: quik", "Did you mean 'quick'"),
        ("extends: mine.yml", "extends itself"),
        ("chapters: [walkthrough]", "must map"),
        ("chapters: {q1: {}}", "Unknown chapter"),
        ("chapters: {walkthrough: {queries: 3}}", "Unknown parameter 'queries'"),
    ],
)
def test_a_bad_profile_is_explained(tmp_path, text, message):
    (tmp_path / "mine.yml").write_text(text)
    with pytest.raises(icl.IclError, match=message):
        load_profile(tmp_path / "mine.yml")


@pytest.mark.parametrize(
    ("chapter", "changes", "expected"),
    [
        ("q3_geometry", {}, {"sst5", "mrpc", "qnli", "mnli", "commonsense_qa", "swag"}),
        ("q3_geometry", {"tasks": "sst5,toy_errands"}, set()),
        ("lrpg_tables", {}, {"sst5", "mrpc"}),
        ("lrpg_tables", {"tasks": "sst5,toy_errands"}, {"sst5"}),
        ("lrpg_tables", {"tasks": "toy_reviews,toy_errands"}, set()),
    ],
)
def test_papers_trained_samplers_are_requested_only_with_its_tasks(chapter, changes, expected):
    assert {
        config.source_config.task for config in list_configs("published", chapter, changes) if config.source_config
    } == expected


def test_mistyped_source_is_named():
    with pytest.raises(icl.IclError, match="Did you mean 'sst5'"):
        load_profile("published", "lrpg_tables", {"trained_on": "sst4"})


def test_paper_profile_has_the_papers_sizes():
    assert sum(bool(config.source_config) for config in list_configs("paper", "q2_heatmaps")) == 2 * 6 * 6
    transfers = [
        config for config in list_configs("paper", "lrpg_tables") if config.source_config and not config.held_out
    ]
    assert len(transfers) == 2 * 11 * (1 + 5)
    assert (
        sum(config.task == "piqa" and not config.held_out for config in list_configs("paper", "dps_benchmarks")) == 12
    )
