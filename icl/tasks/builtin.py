"""Small synthetic tasks from seeded grammars. They run anywhere, and no finding depends on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from icl.storage.hashing import compute_seed
from icl.tasks.sources import Record

Item = TypeVar("Item")
POOL_SIZE = 200
QUERY_COUNT = 100
NAMES = ["Ada", "Ben", "Chloe", "Dev", "Elif", "Femi", "Grace", "Hugo", "Ines", "Jon"]


class HashRng:
    """A random generator based on hashes, so that no release of Python or NumPy changes a task."""

    def __init__(self, seed: str) -> None:
        self._draws = (compute_seed(seed, index) for index in count())

    def choose(self, options: Sequence[Item]) -> Item:
        return options[next(self._draws) % len(options)]

    def sample(self, options: Sequence[Item], size: int) -> list[Item]:
        return sorted(options, key=lambda _: next(self._draws))[:size]


@dataclass(frozen=True)
class SyntheticSource:
    """Records with distinct inputs. `generate_record` puts the input in the first column."""

    generate_record: Callable[[HashRng], Record]
    seed: str

    def __call__(self, split: str) -> list[Record]:
        rng = HashRng(self.seed)
        by_input: dict[str, Record] = {}
        while len(by_input) < POOL_SIZE + QUERY_COUNT:
            record = self.generate_record(rng)
            by_input.setdefault(next(iter(record.values())), record)
        records = list(by_input.values())
        return records[:POOL_SIZE] if split == "train" else records[POOL_SIZE:]


def generate_review(rng: HashRng) -> Record:
    """Return a one-line review that is labeled bad, OK or good."""
    opinions = [
        ["dreadful", "a waste of money", "dull", "a mess", "disappointing", "awful"],
        ["average", "passable", "nothing special", "fair enough", "ordinary", "so-so"],
        ["superb", "a delight", "wonderful", "worth every penny", "excellent", "charming"],
    ]
    label = rng.choose(range(3))
    subject = rng.choose(["film", "novel", "soup", "hotel", "concert", "museum", "album", "play"])
    template = rng.choose(
        ["The {} was {}.", "We thought the {} was {}.", "Honestly, that {} is {}.", "Her new {} is {}."]
    )
    return {"text": template.format(subject, rng.choose(opinions[label])), "label": label}


def generate_errand(rng: HashRng) -> Record:
    """Return a multiple-choice record: where someone goes next, among endings of unequal length."""
    needs = [
        (["has run out of bread", "wants a fresh loaf", "needs a birthday cake"], "walks to the bakery."),
        (["has a toothache", "has chipped a tooth", "has sore gums"], "books a visit to the dentist."),
        (["wants to borrow a novel", "has overdue books", "needs a quiet desk"], "goes to the library."),
        (["has a flat tyre", "hears the engine rattle", "needs new brakes"], "takes the car to a garage."),
        (["has a parcel to send", "needs stamps", "has a letter to mail"], "joins the queue at the post office."),
        (["has a sick cat", "sees the dog limping", "finds an injured bird"], "calls the vet."),
        (["has a flight to catch", "is flying abroad", "must meet a plane"], "gets a taxi to the airport."),
        (["wants a swim", "is learning to dive", "has new goggles"], "heads for the pool."),
    ]
    options = rng.sample(needs, 4)
    label = rng.choose(range(4))
    name = rng.choose(NAMES)
    when = rng.choose(["Today", "This morning", "After work", "On Monday"])
    start = f"{when} {name} {rng.choose(options[label][0])}, so {name}"
    return {"start": start, "label": label} | {f"ending{index}": ending for index, (_, ending) in enumerate(options)}


def generate_command(rng: HashRng) -> Record:
    """Return a request to a home assistant, and its program."""
    room = rng.choose(["kitchen", "hall", "bedroom", "garage", "study", "attic"])
    device = rng.choose(["lamp", "fan", "heater", "radio"])
    state = rng.choose(["on", "off"])
    name = rng.choose(NAMES)
    hour = rng.choose(range(1, 13))
    switch = f"switch({room}.{device},{state})"
    request, program = rng.choose(
        [
            (f"turn {state} the {device} in the {room}", switch),
            (f"at {hour} turn the {room} {device} {state}", f"at({hour},{switch})"),
            (f"is the {device} in the {room} {state}", f"equals(state({room}.{device}),{state})"),
            (f"remind {name} at {hour} to tidy the {room}", f"at({hour},tell({name},tidy({room})))"),
        ]
    )
    return {"request": request, "program": program}


def generate_notice(rng: HashRng) -> Record:
    """Return a notice on which surface similarity misleads: only the sender, not the topic, determines the label."""
    topic = rng.choose(
        [
            "The football match was moved because heavy rain flooded the pitch",
            "Fresh bread and tomato soup will be served in the canteen",
            "The piano concert starts late because the orchestra is tuning",
            "Trains to the coast are cancelled while the bridge is repaired",
            "The library has bought new books about ancient history",
            "Printers on the second floor have run out of paper and ink",
            "Roses and tulips are being planted around the garden pond",
            "The dentist offers free checks of teeth and gums",
            "A telescope on the roof will show the moon and planets",
            "Swimming lessons for children begin at the indoor pool",
            "The bank has raised its interest rate on savings accounts",
            "A lost brown dog was found sleeping in the car park",
        ]
    )
    label = rng.choose(range(4))
    when = rng.choose(["today", "again", "this week", "as usual", "for now", "at last", "too"])
    return {"text": f"{topic} {when}, says {['he', 'she', 'one', 'another'][label]}.", "label": label}


def generate_word_problem(rng: HashRng) -> Record:
    """Return one addition or subtraction in words."""
    name = rng.choose(NAMES)
    items = rng.choose(["apples", "coins", "stamps", "pens", "shells"])
    start = rng.choose(range(5, 13))
    change = rng.choose(range(2, 5))
    verb, sign = rng.choose([("finds", 1), ("buys", 1), ("loses", -1), ("sells", -1)])
    question = f"{name} has {start} {items} and {verb} {change}. How many does {name} have now?"
    return {"question": question, "answer": str(start + sign * change)}
