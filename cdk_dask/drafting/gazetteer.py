"""Given names, towns, provinces and countries in some thirty languages, from Mimesis and the time zones."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple
from zoneinfo import available_timezones

from cdk_dask.drafting.word_lists import REGIONS

_JOINERS = str.maketrans("", "", " -_.'")
_MOST_TOWNS = 2000  # A longer list goes down to villages, which are named after anything.


class Gazetteer(NamedTuple):
    """Each holds what `key_of` gives."""

    names: frozenset[str]
    towns: frozenset[str]  # with provinces
    countries: frozenset[str]  # with regions
    nationalities: frozenset[str]  # in English


def key_of(text: str) -> str:
    """The same for `New York` and `newyork`."""
    return text.casefold().translate(_JOINERS)


@cache
def gazetteer() -> Gazetteer:
    names: list[Any] = []
    towns: list[Any] = [zone.rpartition("/")[2] for zone in available_timezones() if "/" in zone]
    countries: list[Any] = [REGIONS]
    nationalities: list[Any] = []
    for locale in (files("mimesis") / "datasets").iterdir():
        if (locale / "address.json").is_file() and (locale / "person.json").is_file():
            address, person = (json.loads((locale / f"{n}.json").read_bytes()) for n in ("address", "person"))
            names.append(person.get("names"))
            towns.append(address.get("state", {}).get("name"))
            towns.append(address.get("city") if len(address.get("city", ())) <= _MOST_TOWNS else None)
            countries.append(address.get("country", {}).get("name"))
            nationalities.append(person.get("nationality") if locale.name == "en" else None)
    return Gazetteer(*(frozenset(_keys(each)) for each in (names, towns, countries, nationalities)))


def _keys(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield key_of(data)
    else:
        for part in data.values() if isinstance(data, dict) else data or ():
            yield from _keys(part)
