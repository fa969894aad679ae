"""The table of tasks: the benchmarks of the LRPG paper with the templates of CEIL, those of DPS, and built-in ones."""

from icl.tasks import builtin, parsers
from icl.tasks.builtin import SyntheticSource
from icl.tasks.config import TaskConfig
from icl.tasks.geoquery import fetch_geoquery
from icl.tasks.parsers import LabelParser, select_column, select_rationale
from icl.tasks.sources import GitHub, Hub, fetch_smcalflow

SYMGEN = ("HKUNLP/SymGen", "9bef5df2bb50d78461c90b0491ded469e0a8a5de")
"""Plain files, from the CEIL authors' group, of datasets whose Hub copies need a script."""

# fmt: off
CATALOG = {
    "sst5": TaskConfig(
        "SST-5", "labels", Hub("SetFit/sst5"),
        "{text}", "{key} It is ", LabelParser("terrible", "bad", "OK", "good", "great")),
    "mrpc": TaskConfig(
        "MRPC", "labels", Hub("nyu-mll/glue", "mrpc"),
        "{sentence1} {sentence2}", '{sentence1} Can we say "{sentence2}"? ', LabelParser("No", "Yes")),
    "qnli": TaskConfig(
        "QNLI", "labels", Hub("nyu-mll/glue", "qnli"),
        "{sentence} {question}", '{sentence} Can we know "{question}"? ', LabelParser("Yes", "No")),
    "mnli": TaskConfig(
        "MNLI", "labels", Hub("nyu-mll/glue", "mnli", validation="validation_matched+validation_mismatched"),
        "{premise} {hypothesis}", '{premise} Can we say "{hypothesis}"? ', LabelParser("Yes", "Maybe", "No")),
    "commonsense_qa": TaskConfig(
        "CommonsenseQA", "choices", Hub("tau/commonsense_qa"),
        "{question}", "Q: {key}\tA: ", parsers.parse_lettered_choices),
    "swag": TaskConfig(
        "SWAG", "choices", Hub("allenai/swag", "regular"),
        "{startphrase}", "{key} ", parsers.parse_swag),
    "web_questions": TaskConfig(
        "WebQs", "generation", Hub("stanfordnlp/web_questions", validation="test"),
        "{question}", "{key} ", parsers.parse_web_questions, "squad"),
    "geoquery": TaskConfig(
        "GeoQuery", "generation", fetch_geoquery,
        "{question}", "{key}\t", select_column("funql"), "exact"),
    "nl2bash": TaskConfig(
        "NL2Bash", "generation", GitHub(*SYMGEN, "data/nl2bash"),
        "{nl}", "{key}\t", select_column("bash"), "bleu"),
    "break": TaskConfig(
        "Break", "generation", Hub("allenai/break_data", "QDMR"),
        "{question_text}", "{key}\t1#) ", parsers.parse_break, "normalised", collapse_spaces=True),
    "mtop": TaskConfig(
        "MTOP", "generation", GitHub(*SYMGEN, "data/mtop"),
        "{question}", "{key}\t", select_column("logical_form"), "exact"),
    "smcalflow": TaskConfig(
        "SMCalFlow", "generation", fetch_smcalflow,
        "{user_utterance}", "{key}\t", select_column("lispress"), "exact"),
    "gsm8k": TaskConfig(
        "GSM8K", "generation", Hub("openai/gsm8k", "main", validation="test"),
        "{question}", "Q: {key}\tA: ", parsers.parse_gsm8k, "number", parse_rationale=parsers.parse_gsm8k_rationale),
    "math": TaskConfig(
        "MATH", "generation", Hub("DigitalLearningGmbH/MATH-lighteval", "default", validation="test"),
        "{problem}", "Q: {key}\tA: ", parsers.parse_math, "latex", parse_rationale=select_rationale("solution")),
    "svamp": TaskConfig(
        "SVAMP", "generation", Hub("ChilleD/SVAMP", validation="test"),
        "{question_concat}", "Q: {key}\tA: ", select_column("Answer"), "number"),
    "asdiv": TaskConfig(
        "ASDiv", "generation", Hub("EleutherAI/asdiv", train="validation", pool_stride=3),
        "{body} {question}", "Q: {key}\tA: ", select_column("answer"), "short"),
    "math_qa": TaskConfig(
        "MathQA", "choices", Hub("regisss/math_qa", train="validation", validation="test"),
        "{Problem}", "Q: {key}\tA: ", parsers.parse_math_qa, parse_rationale=select_rationale("Rationale")),
    "commonsense_qa2": TaskConfig(
        "CommonsenseQA 2.0", "labels", Hub("tasksource/commonsense_qa_2.0"),
        "{question}", "{key} Is that so? ", LabelParser("yes", "no", text_column="answer")),
    "openbookqa": TaskConfig(
        "OpenBookQA", "choices", Hub("allenai/openbookqa", "main", validation="test"),
        "{question_stem}", "{key} ", parsers.parse_lettered_choices),
    "piqa": TaskConfig(
        "PIQA", "choices", Hub("baber/piqa"),
        "{goal}", "Q: {key}\tA: ", parsers.parse_piqa),
    "com2sense": TaskConfig(
        "Com2Sense", "labels", Hub("tasksource/com2sense"),
        "{sent}", "{key} True or false? ", LabelParser("True", "False", text_column="label")),
    "anli": TaskConfig(
        "ANLI", "labels", Hub("facebook/anli", train="dev_r1", validation="test_r1"),
        "{premise} {hypothesis}", '{premise} Can we say "{hypothesis}"? ', LabelParser("Yes", "Maybe", "No")),
    "toy_reviews": TaskConfig(
        "Reviews (synthetic)", "labels", SyntheticSource(builtin.generate_review, seed="review"),
        "{text}", "{key} It is ", LabelParser("bad", "OK", "good")),
    "toy_errands": TaskConfig(
        "Errands (synthetic)", "choices", SyntheticSource(builtin.generate_errand, seed="errand"),
        "{start}", "{key} ", parsers.parse_swag),
    "toy_commands": TaskConfig(
        "Commands (synthetic)", "generation", SyntheticSource(builtin.generate_command, seed="command"),
        "{request}", "{key}\t", select_column("program"), "exact"),
    "toy_notices": TaskConfig(
        "Notices (synthetic)", "labels", SyntheticSource(builtin.generate_notice, seed="notice"),
        "{text}", "{key} Tray: ", LabelParser("red", "green", "blue", "white")),
    "toy_sums": TaskConfig(
        "Sums (synthetic)", "generation", SyntheticSource(builtin.generate_word_problem, seed="word_problem"),
        "{question}", "Q: {key}\tA: ", select_column("answer"), "exact"),
}
# fmt: on

BUILT_IN = [name for name, config in CATALOG.items() if config.is_synthetic]
LRPG_TASKS = list(CATALOG)[:12]
