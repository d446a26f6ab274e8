"""Tags are looked up before the workers start: each has a BentoML home of its own, and all must agree on the latest."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from capsserve.model_store import name_in_tag, stored_folder

from ..settings import split_name


def by_folder(wanted: str) -> str:
    """A tag as NAME=PATH, and any other model as it is."""
    name, tag = split_name(wanted)
    if not name_in_tag(tag):
        return wanted
    # BentoML keeps the first home that it sees, and a forked worker would inherit that.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        return f"{name or name_in_tag(tag)}={apart.submit(stored_folder, tag).result()}"
