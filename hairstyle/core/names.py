"""Matching the names that users type."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

MAX_SUGGESTIONS = 3


def split_words(name: str) -> list[str]:
    """In lower case and British spelling. Spaces, hyphens and underscores separate words."""
    spellings = {"gray": "grey", "graying": "greying", "blond": "blonde", "center": "centre"}
    return [spellings.get(word, word) for word in re.findall(r"[^\s_-]+", name.lower())]


def format_suggestions(name: str, choices: Iterable[str]) -> str:
    """` (did you mean A or B?)` for the nearest of `choices`, or an empty string if none is near."""
    choices, words = list(choices), set(split_words(name))
    supersets = [choice for choice in choices if words and words <= set(split_words(choice))]
    nearest = list(dict.fromkeys(supersets + get_close_matches(name.lower(), choices, cutoff=0.65)))
    return f" (did you mean {' or '.join(nearest[:MAX_SUGGESTIONS])}?)" if nearest else ""
