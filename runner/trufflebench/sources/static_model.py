"""A transformer's table of word embeddings, rewritten as a model in model2vec's format.

semble reads only that format, so this lets any BERT-like model stand in for its own.
"""

import json
from pathlib import Path

from trufflebench.support.errors import InputError

WEIGHTS_FILE = "model.safetensors"
SOURCE_FILES = (WEIGHTS_FILE, "tokenizer.json")

_TABLE = "word_embeddings.weight"


def make_static(folder: Path, name: str) -> None:
    """`folder` holds the SOURCE_FILES of the model `name`, and is changed in place."""
    from safetensors import SafetensorError, safe_open
    from safetensors.numpy import save_file

    advice = 'Name a model of the BERT family, or remove `convert = "model2vec"`.'
    try:
        with safe_open(folder / WEIGHTS_FILE, "numpy") as weights:
            tables = [weights.get_tensor(it) for it in list(weights.keys()) if it.endswith(_TABLE)]
    except (SafetensorError, TypeError) as error:  # the second for a type that numpy lacks
        raise InputError(f"cannot read {WEIGHTS_FILE} of {name} ({error}). {advice}") from error
    if len(tables) != 1:
        raise InputError(f"{name} has {len(tables)} tensors named {_TABLE}, not one. {advice}")
    # What all words share would make every two texts look alike.
    centred = tables[0] - tables[0].mean(axis=0)
    save_file({"embeddings": centred}, folder / WEIGHTS_FILE)
    (folder / "config.json").write_text(json.dumps({"normalize": True}))
