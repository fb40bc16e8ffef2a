"""Finds the public paths of every item, following re-exports into the other documented crates."""

from collections.abc import Iterator

from .rustdoc import Json

# A crate's position in the list, and an item's id within it.
Key = tuple[int, int]


def kind_of(item: Json) -> tuple[str, Json]:
    """Splits one of rustdoc's tagged values."""
    return (item, None) if isinstance(item, str) else next(iter(item.items()))


class Exports:
    """What the first of the crates exports."""

    def __init__(self, crates: list[Json]) -> None:
        self.crates = crates
        self._defined = {
            (*summary["path"], summary["kind"]): (number, int(item))
            for number, crate in enumerate(crates)
            for item, summary in crate["paths"].items()
            if summary["crate_id"] == 0 and item in crate["index"]
        }
        self.paths: dict[Key, list[str]] = {}
        for path, key in self._walk((0, crates[0]["root"]), ""):
            self.paths.setdefault(key, []).append(path)
        # The first path names the item. It cannot be where it is defined, since that may be a private module.
        for paths in self.paths.values():
            paths.sort(key=lambda path: (path.startswith("bindings::"), -path.count("::"), path))

    def item(self, key: Key) -> Json:
        return self.crates[key[0]]["index"][str(key[1])]

    def resolve(self, crate: int, item: int) -> Key | None:
        """Where the item is defined, if that is in a documented crate."""
        if str(item) in self.crates[crate]["index"] and self.item((crate, item))["crate_id"] == 0:
            return crate, item
        summary = self.crates[crate]["paths"].get(str(item))
        return self._defined.get((*summary["path"], summary["kind"])) if summary else None

    def _walk(self, module: Key, prefix: str) -> Iterator[tuple[str, Key]]:
        crate = module[0]
        for child in self.item(module)["inner"]["module"]["items"]:
            key, name = (crate, child), self.item((crate, child))["name"]
            kind, inner = kind_of(self.item(key)["inner"])
            if kind == "use":
                target = self.resolve(crate, inner["id"])
                if target is None:
                    raise ValueError(f"{prefix}{inner['name']} comes from a crate that is not documented")
                if inner["is_glob"]:
                    yield from self._walk(target, prefix)
                    continue
                key, name = target, inner["name"]
            yield prefix + name, key
            if "module" in self.item(key)["inner"]:
                yield from self._walk(key, f"{prefix}{name}::")
