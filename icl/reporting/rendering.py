"""From an executed notebook to the page that the book shows: the findings and the leading figure go under the title."""

import copy
import html
from dataclasses import dataclass, field
from typing import Any

from icl.reporting.claims import PageRecord
from icl.reporting.front_page import format_raw_html

FIGURE_DIRECTORY = "_static/figures"
NOTATION = (
    "A *nat* is the unit of log-probability: +0.1 makes the *gold* (correct) answer about a tenth more likely. "
    "A *point* is a unit of the task's score, from 0 to 100. Brackets hold 95% intervals. A claim *holds* if its "
    "interval is above zero, is *reversed* if it is below, is *negligible* if it is within a small *margin* of zero, "
    "and is otherwise *unresolved*. The [glossary](glossary.md) has every term."
)


@dataclass
class RenderedPage:
    notebook: Any
    record: PageRecord = field(default_factory=PageRecord)
    figures: dict[str, str] = field(default_factory=dict)
    """The text of each SVG file, by its path in the site."""
    prompt: str = ""


def render_page(name: str, notebook: Any) -> RenderedPage:
    """Return the page `name` of the executed `notebook`, which stays unchanged."""
    page = RenderedPage(copy.deepcopy(notebook))
    opening = page.notebook.cells[0]
    if rerun_title := name.partition("-")[2]:
        opening.source = opening.source.replace("\n", f" ({rerun_title})\n", 1)
    for cell in page.notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.metadata["tags"].append("hide-input")
            cell.metadata["mystnb"] = {"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide them"}
        outputs = [output for output in cell.get("outputs", ()) if "icl" in output.get("metadata", {})]
        for output in outputs:
            metadata = output.metadata.pop("icl")
            if "svg" in metadata:
                markup = _add_figure(page, name, metadata)
                if metadata["is_leading"]:
                    opening.source += f"\n\n{format_raw_html(markup)}"
                    markup = '<p><a href="#leading-figure">This figure is at the top of the page.</a></p>'
                output.data = {"text/html": markup}
            elif "is_caption" in metadata:
                cell.outputs.remove(output)
            elif "prompt" in metadata:
                page.prompt = metadata["prompt"]
            else:
                page.record = _read_record(name, metadata["record"])
                findings = format_raw_html(output.data["text/html"].replace("\n", " "))
                opening.source += f"\n\n{findings}\n:::{{div}} icl-notation\n{NOTATION}\n:::"
    return page


def _add_figure(page: RenderedPage, name: str, metadata: dict[str, Any]) -> str:
    """Add the figure's two files to `page`, and return its HTML."""
    stem = f"{FIGURE_DIRECTORY}/{name}-{len(page.figures) // 2 + 1}"
    page.figures |= {f"{stem}.svg": metadata["svg"], f"{stem}-narrow.svg": metadata["narrow_svg"]}
    caption = html.escape(metadata["caption"]).replace("\n", " ")
    anchor = ' id="leading-figure"' if metadata["is_leading"] else ""
    return (
        f'<figure class="icl-figure mathjax_ignore tex2jax_ignore"{anchor}>'
        f'<picture><source media="(max-width: 600px)" srcset="{stem}-narrow.svg">'
        f'<img src="{stem}.svg" alt="{caption}"></picture>'
        f'<figcaption>{caption} <span class="icl-files"><a download href="{stem}.svg">SVG</a></span></figcaption>'
        "</figure>"
    )


def _read_record(name: str, record_json: str) -> PageRecord:
    record = PageRecord.model_validate_json(record_json)
    for claim in record.claims:
        claim.anchor = f"{name}.html#{claim.anchor}"
    for value in record.values.values():
        value.anchor = f"{name}.html#{value.anchor}"
    return record
