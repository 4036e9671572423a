"""Names that are unique in a dataset."""

from collections.abc import Hashable


class Names:
    """Gives `base`, `base_1`, `base_2`... to the different things that want to be called `base`.

    xarray wants a dimension's name to mean one thing in a group and in all the groups below it.
    """

    def __init__(self) -> None:
        self._given: dict[tuple[str, Hashable], str] = {}
        self._taken: set[str] = set()
        self._next: dict[str, int] = {}

    def of(self, base: str, identity: Hashable) -> str:
        """The same name whenever `base` and `identity` are the same."""
        if (base, identity) not in self._given:
            self._given[base, identity] = self.fresh(base)
        return self._given[base, identity]

    def fresh(self, base: str) -> str:
        name = base
        # Case is ignored, since some file systems would put two such arrays in one folder.
        while name.casefold() in self._taken:
            self._next[base] = self._next.get(base, 0) + 1
            name = f"{base}_{self._next[base]}"
        self._taken.add(name.casefold())
        return name
