"""The arguments of the command line. Nothing heavy is imported until the arguments are known."""

import argparse
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from icl.errors import IclError

Parser = argparse.ArgumentParser
EXAMPLES = {
    "compare": "icl compare tickets.csv --input text --output team --minutes 0.5 --save selector",
    "predict": "icl predict selector new.csv --out answers.jsonl",
    "book": "icl book --out site",
    "chapter": "icl chapter q1_correlations -p queries 50",
    "measure": "icl measure --profile quick --chapter q1_correlations --dry-run",
    "publish": "icl publish --chapter q1_correlations",
    "reference": "icl reference --out pool.json",
    "verify": "icl verify --tasks toy_commands --rows 2",
    "list": "icl list",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="icl", description="Measure and render a study of demonstration selection.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, *add_options: Callable[[Parser], None]) -> Parser:
        command = commands.add_parser(name, help=summary, description=summary, epilog=f"Example: ``{EXAMPLES[name]}``")
        command.set_defaults(function=f"run_{name}")
        for add in add_options:
            add(command)
        return command

    shared = _add_profile_options, _add_executor_options
    summary = "Find the best method for your own labelled file, and save it as a selector."
    add_command("compare", summary, _add_executor_options, _add_compare_options)
    add_command("predict", "Answer the rows of a file with a saved selector.", _add_predict_options)

    book = add_command("book", "Run every chapter and render the book.", *shared)
    book.add_argument("--out", type=Path, default=Path("book/_build/html"), help="the directory to write")
    book.add_argument("--yes", action="store_true", help="measure what is missing, however long it takes")
    book.set_defaults(chapter=None)

    chapter = add_command("chapter", "Measure what one chapter lacks, and render it.", *shared)
    chapter.add_argument("chapter", metavar="NAME", help="a chapter that ``icl list`` names")
    chapter.add_argument("--out", type=Path, help="the directory to write (default: book/_build/NAME)")
    chapter.set_defaults(function="run_book", yes=True)

    measure = add_command("measure", "Measure the missing rows. Stop it at any time, and it resumes.", *shared)
    measure.add_argument(
        "--dry-run", action="store_true", help="print experiments, tokens and estimated time, and stop"
    )
    publish = add_command("publish", "Copy a profile's measured rows into book/results.", _add_profile_options)
    publish.set_defaults(device=None, scheduler=None, workers=None)
    publish.add_argument("--prune", action="store_true", help="remove the experiments that the code has made outdated")
    for command in (measure, publish):
        command.add_argument("--chapter", metavar="NAME", help="only this chapter's experiments")

    reference = add_command("reference", "Measure only the rows that LRPG's reference pool needs.", *shared)
    reference.add_argument(
        "--out", type=Path, metavar="FILE", help="save the pool as JSON, for ``compare --reference``"
    )
    reference.add_argument("--dry-run", action="store_true", help="print the estimated time, and stop")

    verify = add_command("verify", "Measure a sample of the published rows again, and compare.", _add_executor_options)
    verify.add_argument("--rows", type=_parse_count, default=60, help="how many (default: 60)")
    verify.add_argument("--tasks", type=lambda text: text.split(","), default=[], help="only of these, as a,b")
    verify.add_argument("--seed", type=int, help="to draw the same sample again")
    verify.add_argument("--trained", action="store_true", help="also of trained samplers, which are trained again")
    add_command("list", "Name the tasks, samplers, profiles, chapters and parameters.")
    return parser


def _add_profile_options(command: Parser) -> None:
    command.add_argument("--profile", default="published", help="published (the default), quick or paper")
    command.add_argument("--config", type=Path, metavar="FILE", help="a YAML profile that extends another")
    command.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter; see ``icl list``"
    )
    command.add_argument("--sampler", action="append", metavar="FILE.py:CLASS", help="add a sampler of your own")


def _add_executor_options(command: Parser) -> None:
    group = command.add_argument_group("where models run").add_mutually_exclusive_group()
    group.add_argument("--device", help="such as cpu or cuda:1, or spread for all GPUs (default: the best there is)")
    group.add_argument("--workers", type=_parse_count, metavar="N", help="start N Dask workers here, one for each GPU")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use the workers of a Dask scheduler")


def _add_compare_options(command: Parser) -> None:
    command.add_argument("file", type=Path, help="labelled rows: CSV, TSV, JSON, JSON Lines, Parquet or xlsx")
    data = command.add_argument_group("the data")
    data.add_argument("--input", nargs="+", action="extend", metavar="COL", help="the input column or columns")
    data.add_argument("--output", metavar="COL", help="the answer column")
    data.add_argument("--test", metavar="FILE", help="evaluate on this file (default: leave one row out at a time)")
    data.add_argument("--kind", choices=["labels", "text"], help="what the answers are (default: inferred)")
    data.add_argument("--choices", nargs="+", metavar="COL", help="the columns of each row's options")
    data.add_argument("--sheet", help="the sheet of a workbook")
    data.add_argument("--encoding", help="of a text file that is not Unicode or Windows-1252")
    data.add_argument(
        "--limit", type=_parse_count_or_all, metavar="N", help="the most rows to evaluate, or all (default: 1500)"
    )
    data.add_argument(
        "--pool-size",
        type=_parse_count_or_all,
        metavar="N",
        help="the most rows to choose from, or all (default: 2000, and as many more up to 20000 as 30%% of the time "
        "can embed, with 10 or more of each label)",
    )
    prompt = command.add_argument_group("the prompt")
    prompt.add_argument("--words", metavar="LABEL=WORD,...", help="the words that the model sees for labels")
    prompt.add_argument("--template", help=r"the wording of a row, as in ``Ticket: {text}\nTeam: {team}``")
    prompt.add_argument("--instruction", help="text to put before the demonstrations")
    prompt.add_argument("--chat", action="store_true", default=None, help="use the model's chat template")
    prompt.add_argument(
        "--shots", type=_parse_counts, nargs="+", metavar="K", help="numbers of demonstrations (default: 8)"
    )
    prompt.add_argument("--budget", type=_parse_count, metavar="TOKENS", help="the longest prompt (default: 1600)")
    prompt.add_argument(
        "--max-new-tokens",
        type=_parse_count,
        metavar="N",
        help="the limit for free text, raised for a row whose answer is longer (default: 300)",
    )
    methods = command.add_argument_group("the methods")
    methods.add_argument(
        "--model", help="a Hub name, a directory or ``http://server/v1#model`` (default: SmolLM2-135M)"
    )
    methods.add_argument("--dtype", help="float32, bfloat16 or float16 (default: bfloat16 on a GPU that has it)")
    methods.add_argument("--encoder", help="the sentence encoder (default: MiniLM, multilingual if the text is)")
    methods.add_argument("--samplers", metavar="A,B", help="such as topk, dpp or mmr (default: coverage,hybrid,bm25)")
    methods.add_argument(
        "--sampler",
        action="append",
        dest="own_samplers",
        metavar="FILE.py:CLASS",
        help="add your own, or a trained one's file",
    )
    methods.add_argument(
        "--papers",
        action="store_true",
        help="use the papers' settings: GPT-Neo-125M, BERT, their samplers, a pool of 2000, and labels as they are",
    )
    duration = command.add_argument_group("the time")
    duration.add_argument(
        "--minutes",
        type=float,
        help="the time budget, which a slow model can exceed, since a round has at least one row (default: 5)",
    )
    duration.add_argument("--schedule", metavar="N,N,...", help="repeat the run whose ``--json`` has these row counts")
    result = command.add_argument_group("the result")
    result.add_argument("--save", type=Path, metavar="DIRECTORY", help="save the winner, for ``icl predict``")
    result.add_argument("--unlabelled", type=Path, metavar="FILE", help="queries to answer with the chosen method")
    result.add_argument("--out", type=Path, metavar="FILE", help="their predictions (default: predictions.jsonl)")
    result.add_argument("--overwrite", action="store_true", help="let the predictions replace whatever ``--out`` holds")
    result.add_argument("--reference", type=Path, metavar="FILE", help="LRPG's reference pool, from ``icl reference``")
    result.add_argument("--json", action="store_true", help="print JSON in place of the table")
    result.add_argument("--dry-run", action="store_true", help="print a prompt and the methods, and stop")


def _add_predict_options(command: Parser) -> None:
    command.add_argument("selector", type=Path, help="the directory of a saved selector")
    command.add_argument("file", type=Path, help="rows with the selector's input columns")
    command.add_argument(
        "--out", type=Path, default=Path("predictions.jsonl"), help="the file to write (default: predictions.jsonl)"
    )
    command.add_argument(
        "--overwrite", action="store_true", help="let the predictions replace whatever ``--out`` holds"
    )
    command.add_argument("--sheet", help="the sheet of a workbook")
    command.add_argument("--encoding", help="of a text file that is not Unicode or Windows-1252")
    command.add_argument("--device", help="such as cpu or cuda:1 (default: the best there is)")
    command.add_argument("--encoder", metavar="DIRECTORY", help="where the selector's encoder now is")
    command.add_argument("--model", help="where the selector's model now is")
    command.add_argument("--sampler", metavar="FILE.py:CLASS", help="the sampler of your own that it was saved with")


def _parse_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer >= 1")
    return int(text)


def _parse_counts(text: str) -> list[int]:
    return [_parse_count(part.strip()) for part in text.split(",")]


def _parse_count_or_all(text: str) -> int | str:
    return text if text == "all" else _parse_count(text)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label that the terminal cannot show must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from icl.cli import commands

        return int(getattr(commands, arguments.function)(arguments) or 0)
    except (IclError, OSError) as error:
        print(f"icl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        state = "What was measured is stored, and the same command resumes."
        print(f"icl: Stopped. {'Nothing was written.' if arguments.command == 'predict' else state}", file=sys.stderr)
        return 130
