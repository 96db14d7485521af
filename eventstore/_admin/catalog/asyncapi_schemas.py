"""Events' schemas as an AsyncAPI document holds them: in draft-07's words, with one flat list of parts.

A `$ref` there is read from the root of the whole document, and no AsyncAPI tool knows a later draft.
"""

import re
from collections.abc import Container
from typing import Any
from urllib.parse import unquote

from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, DRAFT202012, specification_with

Node = dict[str, Any]

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependencies", "dependentSchemas", "dependentRequired"}
_ANNOTATIONS = {"title", "description", "$comment", "default", "examples", "readOnly", "writeOnly"}
# Any other keyword checks nothing, and some, such as `discriminator`, mean something else to AsyncAPI.
_VALUES = {
    *_ANNOTATIONS,
    *("type", "const", "enum", "format", "pattern", "required", "uniqueItems", "multipleOf", "deprecated"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "contentEncoding", "contentMediaType"),
    *(bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")),
}


def free_key(name: str, taken: Container[str]) -> str:
    """A key that AsyncAPI allows, and that a `$ref` can hold as it is."""
    key = stem = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    number = 1
    while key in taken:
        number += 1
        key = f"{stem}-{number}"
    return key


def add_schema(components: Node, name: str, schema: Any) -> Node:
    """Adds the schema, and all that it refers to, to `components`. Returns a reference to it."""
    dialect = schema.get("$schema", "") if isinstance(schema, dict) else ""
    draft = specification_with(dialect, default=DRAFT202012)
    resolver = Registry().resolver_with_root(draft.create_resource(schema))
    return _Translation(components, name, draft).run(schema, resolver)


class _Translation:
    def __init__(self, components: Node, name: str, draft: Specification[Any]) -> None:
        self._components = components
        self._name = name
        self._draft = draft
        self._keys: dict[int, str] = {}
        self._waiting: list[tuple[str, Any, Any]] = []

    def run(self, schema: Any, resolver: Any) -> Node:
        reference = self._part(self._name, schema, resolver)
        while self._waiting:
            key, part, resolver = self._waiting.pop()
            node = self._schema(part, resolver)
            self._components[key] = node if isinstance(node, dict) else {} if node else {"not": {}}
        return reference

    def _part(self, name: str, schema: Any, resolver: Any) -> Node:
        if id(schema) not in self._keys:
            key = self._keys[id(schema)] = free_key(name, self._components)
            self._components[key] = {}
            self._waiting.append((key, schema, resolver))
        return {"$ref": f"#/components/schemas/{self._keys[id(schema)]}"}

    def _reference(self, target: str, resolver: Any) -> Node:
        try:
            found = resolver.lookup(target)
        except Unresolvable:  # A draft's own meta-schema, which the validator has built in.
            return {"$comment": f"Must fit {target}"}
        last_step = re.split("[/#]", unquote(target).rstrip("#"))[-1]
        return self._part(f"{self._name}.{last_step}", found.contents, found.resolver)

    def _inner(self, value: Any, resolver: Any) -> Any:
        if isinstance(value, list):
            return [self._inner(each, resolver) for each in value]
        if not isinstance(value, dict):
            return value
        return self._schema(value, resolver.in_subresource(self._draft.create_resource(value)))

    def _schema(self, schema: Any, resolver: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        is_old = self._draft in (DRAFT4, DRAFT6, DRAFT7)
        if is_old and "$ref" in schema:  # These drafts ignore whatever stands beside it.
            schema = {key: value for key, value in schema.items() if key == "$ref" or key in _ANNOTATIONS}
        node: Node = {}
        for key, value in schema.items():
            if key in _SCHEMAS:
                node[key] = self._inner(value, resolver)
            elif key in _NAMED_SCHEMAS and isinstance(value, dict):
                node[key] = {name: self._inner(each, resolver) for name, each in value.items()}
            elif key in _VALUES or key.startswith("x-"):
                node[key] = value
        references = [self._reference(schema[key], resolver) for key in _REFERENCES if key in schema]
        if len(references) == 1 and not node:
            return references[0]
        _mend_bounds(node)
        if self._draft is DRAFT202012 and "prefixItems" in node:
            if "items" in node:
                node["additionalItems"] = node["items"]
            node["items"] = node.pop("prefixItems")
        if also := references + ([] if is_old else _take_newer_rules(node)):
            node["allOf"] = [*node.get("allOf", ()), *also]
        return node


def _mend_bounds(node: Node) -> None:
    """Draft 4 marks a bound as exclusive with a boolean."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)


def _take_newer_rules(node: Node) -> list[Node]:
    """Removes what draft-07 would miss or misread. Returns schemas that say it in that draft's words."""
    if node.get("minContains") == 0:
        node.pop("contains", None)
    rules = [{"dependencies": node.pop(k)} for k in ("dependentRequired", "dependentSchemas") if k in node]
    if node.get("enum") == []:
        del node["enum"]
        rules.append({"not": {}})
    return rules
