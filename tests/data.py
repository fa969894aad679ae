"""A synthetic dataset in the layout of `ICL_DATA`."""

import gzip
import json


def write_sst5(data_directory, train, validation):
    """Write the records with the indices `train` and `validation`. A record depends only on its index."""
    (data_directory / "sst5").mkdir(parents=True, exist_ok=True)
    for split, indices in (("train", train), ("validation", validation)):
        records = ({"text": f"secret review {index} of film {index % 7}", "label": index % 5} for index in indices)
        content = "\n".join(map(json.dumps, records))
        (data_directory / "sst5" / f"{split}.jsonl.gz").write_bytes(gzip.compress(content.encode()))
