"""Writes types, bounds and signatures so that two spellings of one thing come out the same.

Aliases and `Self` are expanded, bounds are gathered in one list, and needless lifetimes are elided.
The name of a generic parameter is written «so», which lets a comparison ignore it.
"""

from dataclasses import dataclass, field, replace

from .exports import Exports, kind_of
from .rustdoc import Json

STANDARD = ("core", "alloc", "std")


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""


@dataclass(frozen=True)
class Renderer:
    exports: Exports
    crate: int
    # What `Self` and the parameters of an alias stand for.
    bound: dict[str, str] = field(default_factory=dict)

    def binding(self, names: dict[str, str]) -> "Renderer":
        return replace(self, bound=self.bound | names)

    def parameter(self, name: str) -> str:
        return self.bound.get(name, name if name in ("Self", "'static", "'_") else f"«{name}»")

    def type(self, value: Json) -> str:
        kind, it = kind_of(value)
        match kind:
            case "resolved_path":
                return self.path(it)
            case "generic":
                return self.parameter(it)
            case "primitive":
                return str(it)
            case "tuple":
                return f"({', '.join(map(self.type, it))})"
            case "slice":
                return f"[{self.type(it)}]"
            case "array":
                length = it["len"] if it["len"][0].isdigit() else self.parameter(it["len"])
                return f"[{self.type(it['type'])}; {length}]"
            case "raw_pointer":
                return f"*{'mut' if it['is_mutable'] else 'const'} {self.type(it['type'])}"
            case "borrowed_ref":
                lifetime = self.parameter(it["lifetime"] or "'_")
                return f"&{lifetime} {'mut ' * it['is_mutable']}{self.type(it['type'])}"
            case "impl_trait":
                return "impl " + " + ".join(self.bounds(it))
            case "dyn_trait":
                outlives = [self.parameter(it["lifetime"])] if it["lifetime"] else []
                return "dyn " + " + ".join(sorted(self.path(one["trait"]) for one in it["traits"]) + outlives)
            case "function_pointer":
                return self.signature(it)
            case "qualified_path":
                return f"{self.type(it['self_type'])}::{it['name']}"
        raise ValueError(f"unknown kind of type: {kind}")

    def path(self, path: Json) -> str:
        key = self.exports.resolve(self.crate, path["id"])
        kind, arguments = kind_of(path["args"] or {"angle_bracketed": {"args": [], "constraints": []}})
        if kind == "parenthesized":
            output = f" -> {self.type(arguments['output'])}" if arguments["output"] else ""
            return f"{self._foreign(path)}({', '.join(map(self.type, arguments['inputs']))}){output}"
        given = [self._argument(argument) for argument in arguments["args"]]
        constraints = [self._constraint(constraint) for constraint in arguments["constraints"]]
        if key is None:
            return self._foreign(path) + angled(given + constraints)
        item = self.exports.item(key)
        kind, inner = kind_of(item["inner"])
        home = Renderer(self.exports, key[0])
        for index, parameter in enumerate(inner["generics"]["params"]):
            if index == len(given):
                default = parameter["kind"].get("type", {}).get("default")
                given.append(home.type(default) if default else "'_")
            home = home.binding({parameter["name"]: given[index]})
        if kind == "type_alias":
            return home.type(inner["type"])
        name: str = self.exports.paths.get(key, [f"private {item['name']}"])[0].rpartition("::")[2]
        return name + angled(given + constraints)

    def _foreign(self, path: Json) -> str:
        summary = self.exports.crates[self.crate]["paths"].get(str(path["id"]))
        parts: list[str] = summary["path"] if summary else ["private", path["path"]]
        if parts[0] not in STANDARD:
            return f"{parts[0]}::{parts[-1]}"
        ambiguous = parts[-1] in ("Error", "Result", "Iter") and parts[-2] != parts[-1].lower()
        return "::".join(parts[-2:]) if ambiguous else parts[-1]

    def _argument(self, argument: Json) -> str:
        kind, it = kind_of(argument)
        return self.type(it) if kind == "type" else self.parameter(it if kind == "lifetime" else it["expr"])

    def _constraint(self, constraint: Json) -> str:
        kind, it = kind_of(constraint["binding"])
        if kind == "equality":
            return f"{constraint['name']} = {self.type(it['type'])}"
        return f"{constraint['name']}: {' + '.join(self.bounds(it))}"

    def bounds(self, bounds: Json) -> list[str]:
        texts = []
        for kind, it in map(kind_of, bounds):
            if kind == "trait_bound":
                texts.append("?" * (it["modifier"] == "maybe") + self.path(it["trait"]))
            elif kind == "outlives":
                texts.append(self.parameter(it))
            # `use<..>` is left out: what it says depends on the edition, so the tests check captures instead.
        return sorted(texts)

    def conditions(self, generics: Json) -> list[str]:
        """One `subject: bound` for each bound, wherever it is written."""
        pairs = [
            (self.parameter(parameter["name"]), bound)
            for parameter in generics["params"]
            if "type" in parameter["kind"] and not parameter["kind"]["type"]["is_synthetic"]
            for bound in self.bounds(parameter["kind"]["type"]["bounds"])
        ]
        for kind, it in map(kind_of, generics["where_predicates"]):
            if kind == "bound_predicate":
                pairs += [(self.type(it["type"]), bound) for bound in self.bounds(it["bounds"])]
            elif kind == "lifetime_predicate":
                pairs += [(self.parameter(it["lifetime"]), self.parameter(one)) for one in it["outlives"]]
        return [f"{subject}: {bound}" for subject, bound in pairs]

    def parameters(self, generics: Json, *, lifetimes: bool) -> str:
        texts = []
        for parameter in generics["params"]:
            kind, it = kind_of(parameter["kind"])
            if (kind == "lifetime" and not lifetimes) or it.get("is_synthetic"):
                continue
            default = f" = {self.type(it['default'])}" if kind == "type" and it["default"] else ""
            texts.append(self.parameter(parameter["name"]) + default)
        return angled(texts)

    def signature(self, function: Json) -> str:
        inputs, output, header = function["sig"]["inputs"], function["sig"]["output"], function["header"]
        generics = function.get("generics", {"params": []})
        it = self.binding(self._elidable(inputs, generics))
        arguments = ", ".join(it._input(name, value) for name, value in inputs)
        marks = (
            "async " * header["is_async"]
            + "unsafe " * header["is_unsafe"]
            + "extern " * (header["abi"] != "Rust")
        )
        returned = f" -> {it.type(output)}" if output else ""
        return f"{marks}fn{it.parameters(generics, lifetimes=False)}({arguments}){returned}"

    def _input(self, name: str, value: Json) -> str:
        # Expanding the receiver would count as a second use of its lifetimes, which then could not be elided.
        return f"self: {self.binding({'Self': 'Self'}).type(value)}" if name == "self" else self.type(value)

    def _elidable(self, inputs: Json, generics: Json) -> dict[str, str]:
        """The lifetime of `&'a self`, if no other argument has it."""
        receiver = inputs[0][1].get("borrowed_ref", {}) if inputs and inputs[0][0] == "self" else {}
        lifetime = receiver.get("lifetime")
        declared = any(parameter["name"] == lifetime for parameter in generics["params"])
        shared = any(f"«{lifetime}»" in self.type(value) for _, value in inputs[1:])
        return {str(lifetime): "'_"} if declared and not shared else {}
