"""Lists a public API: items, re-exports, fields, variants, methods and trait implementations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .exports import Exports, Key, kind_of
from .render import Renderer
from .rustdoc import Json

PARAMETER = re.compile("«(.*?)»")
# A program cannot name the first four on stable Rust, and gains nothing from the last.
IGNORED_TRAITS = ("Freeze", "UnsafeUnpin", "StructuralPartialEq", "TrivialClone", "Drop")


@dataclass(frozen=True, order=True)
class Entry:
    """One fact about an API, which holds under some bounds."""

    name: str
    shape: str
    conditions: tuple[str, ...] = ()
    # Fewer bounds on a trait's item would break those who implement it, and elsewhere they break nobody.
    exact: bool = False

    def __str__(self) -> str:
        where = f" where {', '.join(sorted(set(self.conditions)))}" if self.conditions else ""
        return PARAMETER.sub(r"\1", f"{self.name}  {self.shape}{where}").replace("&'_ ", "&")

    def stands_in_for(self, other: "Entry") -> bool:
        (shape, mine), (other_shape, theirs) = self._normal(), other._normal()
        if shape != other_shape:
            return False
        # `?Sized` is the one bound that allows more.
        relaxed = {condition for condition in mine | theirs if condition.endswith("?Sized")}
        return mine == theirs if other.exact else mine - relaxed <= theirs and theirs & relaxed <= mine

    def _normal(self) -> tuple[str, set[str]]:
        """Numbers the parameters in order of appearance, and elides lifetimes that appear once."""
        names = PARAMETER.findall(" ".join([self.shape, *self.conditions]))
        order = list(dict.fromkeys(name for name in names if name[0] != "'" or names.count(name) > 1))

        def rename(text: str) -> str:
            return PARAMETER.sub(lambda it: f"${order.index(it[1])}" if it[1] in order else "'_", text)

        return rename(self.shape), set(map(rename, self.conditions))


def list_api(crates: list[Json]) -> list[Entry]:
    exports = Exports(crates)
    entries: set[Entry] = set()
    for key, (path, *others) in exports.paths.items():
        entries.update(Entry(other, f"use {path}") for other in others)
        entries.update(describe(exports, key, path))
    return sorted(entries)


def describe(exports: Exports, key: Key, name: str) -> Iterator[Entry]:
    render, item = Renderer(exports, key[0]), exports.item(key)
    kind, it = kind_of(item["inner"])
    if kind == "module":
        yield Entry(name, "mod")
    elif kind in ("struct", "enum", "union"):
        yield from describe_type(render, item, name)
    elif kind == "trait":
        yield from describe_trait(render, it, name)
    else:
        yield member(render, item, name)


def children(render: Renderer, ids: Json) -> list[Json]:
    return [render.exports.item((render.crate, item)) for item in ids if item is not None]


def member(render: Renderer, item: Json, name: str, context: str = "", outer: tuple[str, ...] = ()) -> Entry:
    """An item without members of its own. `context` and `outer` come from what it is a member of."""
    kind, it = kind_of(item["inner"])
    match kind:
        case "function":
            shape = render.signature(it)
        case "type_alias":
            shape = f"type{render.parameters(it['generics'], lifetimes=True)} = {render.type(it['type'])}"
        case "assoc_type":
            shape = (
                f"type = {render.type(it['type'])}"
                if it["type"]
                else f"type: {' + '.join(render.bounds(it['bounds']))}"
            )
        case "constant":
            shape = f"const {render.type(it['type'])} = {it['const']['value'] or it['const']['expr']}"
        case "assoc_const":
            shape = f"const {render.type(it['type'])} = {it['value']}"
        case "static":
            shape = f"static {render.type(it['type'])}"
        case "struct_field":
            return Entry(name, f"{context}field {render.type(it)}")
        case _:
            raise ValueError(f"{name} is of an unknown kind: {kind}")
    own = render.conditions(it["generics"]) if "generics" in it else []
    return Entry(name, context + shape, (*outer, *own))


def describe_type(render: Renderer, item: Json, name: str) -> Iterator[Entry]:
    kind, it = kind_of(item["inner"])
    parameters, bounds = render.parameters(it["generics"], lifetimes=True), render.conditions(it["generics"])
    closed = " non_exhaustive" * ("non_exhaustive" in item["attrs"])
    yield Entry(name, kind + parameters + closed, tuple(bounds))
    if kind == "enum":
        for variant in children(render, it["variants"]):
            yield Entry(f"{name}::{variant['name']}", describe_variant(render, variant))
    else:
        form, layout = kind_of(it["kind"]) if kind == "struct" else ("plain", it)
        ids = layout["fields"] if form == "plain" else layout or []
        fields = children(render, ids)
        for field in fields:
            yield member(render, field, f"{name}::{field['name']}", f"{parameters} " if parameters else "")
        # A literal needs every field, so an added one matters here.
        if not closed and None not in ids and not (form == "plain" and layout["has_stripped_fields"]):
            yield Entry(
                f"{name} literal", f"{form} {{{', '.join(sorted(field['name'] for field in fields))}}}"
            )
    if kind == "enum" and not closed:
        # So does an exhaustive match.
        yield Entry(f"{name} match", f"{len(it['variants'])} variants")
    for block in children(render, it["impls"]):
        yield from describe_impl(render, block["inner"]["impl"], name)


def describe_variant(render: Renderer, variant: Json) -> str:
    it = variant["inner"]["variant"]
    form, layout = kind_of(it["kind"])
    fields = children(render, layout["fields"] if form == "struct" else layout or [])
    texts = [
        f"{field['name']}: " * (form == "struct") + render.type(field["inner"]["struct_field"])
        for field in fields
    ]
    value = f" = {it['discriminant']['value']}" if it["discriminant"] else ""
    closed = " non_exhaustive" * ("non_exhaustive" in variant["attrs"])
    return "variant" + (f"({', '.join(texts)})" if texts else "") + value + closed


def describe_trait(render: Renderer, it: Json, name: str) -> Iterator[Entry]:
    parameters = render.parameters(it["generics"], lifetimes=True)
    bounds = [f"Self: {bound}" for bound in render.bounds(it["bounds"])] + render.conditions(it["generics"])
    yield Entry(name, f"{'unsafe ' * it['is_unsafe']}trait{parameters}", tuple(bounds), exact=True)
    if it["is_dyn_compatible"]:
        yield Entry(f"{name} dyn", "compatible")
    required = []
    for item in children(render, it["items"]):
        kind, inner = kind_of(item["inner"])
        if not inner[{"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]]:
            required.append(item["name"])
        entry = member(render, item, f"{name}::{item['name']}", f"{parameters} " if parameters else "")
        yield Entry(entry.name, entry.shape, entry.conditions, exact=True)
    yield Entry(f"{name} requires", ", ".join(sorted(required)) or "nothing")
    for block in children(render, it["implementations"]):
        implementation = block["inner"]["impl"]
        kind, target = kind_of(implementation["for"])
        # Those for the crate's own types are listed with the types.
        if kind != "resolved_path" or render.exports.resolve(render.crate, target["id"]) is None:
            yield from describe_impl(render, implementation, name)


def describe_impl(render: Renderer, it: Json, owner: str) -> Iterator[Entry]:
    if it["blanket_impl"] or it["is_negative"]:
        return
    target = render.type(it["for"])
    render = render.binding({"Self": target})
    bounds, items = tuple(render.conditions(it["generics"])), children(render, it["items"])
    if it["trait"] is None:
        context = f"in {target}: " if "<" in target else ""
        yield from (member(render, item, f"{owner}::{item['name']}", context, bounds) for item in items)
        return
    trait = render.path(it["trait"])
    short = trait.partition("<")[0].rpartition("::")[2]
    if short not in IGNORED_TRAITS:
        types = [
            (item["name"], item["inner"]["assoc_type"]["type"])
            for item in items
            if "assoc_type" in item["inner"]
        ]
        associated = "".join(
            f"; {name} = {render.type(value)}" for name, value in sorted(types, key=lambda it: it[0])
        )
        yield Entry(f"{owner} impl {short}", f"{trait} for {target}{associated}", bounds)
