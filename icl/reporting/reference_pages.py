"""The generated tables of the manual: what measured the published rows, and the chapters' parameters."""

import pandas as pd

from icl.reporting.chapters import list_chapters, load_chapter
from icl.reporting.front_page import format_raw_html
from icl.reporting.tables import Table
from icl.storage.published_results import PublishedResults


def format_status() -> str:
    published = PublishedResults()
    manifest = published.manifest
    seconds = published.read_all_tables().select(["run", "seconds"]).to_pandas().groupby("run")["seconds"]
    runs = pd.DataFrame(manifest.runs.values(), list(manifest.runs), ["hardware", "commit"])
    runs = runs.assign(rows=seconds.size(), hours=seconds.sum() / 3600)
    models = sorted({(name.partition("#")[0], revision) for name, revision in manifest.revisions.items()})
    versions = sorted({pair for run in manifest.runs.values() for pair in run["versions"].items()})
    tables = [
        Table(runs, "What measured the published rows.", ".2f"),
        Table(
            pd.DataFrame(models, columns=["model or recording", "revision"]),
            "The commit of each model, and the hash of each recording.",
        ),
        Table(pd.DataFrame(versions, columns=["software", "version"]), "The versions that they ran on."),
    ]
    return format_raw_html("".join(table._repr_html_() for table in tables))


def format_chapter_parameters() -> str:
    sections = []
    for name in list_chapters():
        chapter = load_chapter(name)
        entries = [
            f"`{parameter}`: `{annotation}`, default `{default}`\n: {chapter.descriptions[parameter]}\n"
            for parameter, (annotation, default) in chapter.list_declarations().items()
        ]
        sections.append("\n".join([f"## {name}\n", *entries]))
    return "\n".join(sections)
