"""The JSON Schema of stack files."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gpurig.stack.model import Stack
from gpurig.stack.tables import Abridged


class _ForToml(GenerateJsonSchema):
    """TOML has no null."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        table, kind = super().model_schema(schema), schema["cls"]
        return {"anyOf": [table, table["properties"][kind.bare]]} if issubclass(kind, Abridged) else table

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema() -> dict[str, Any]:
    return {"$schema": _ForToml.schema_dialect, **Stack.model_json_schema(schema_generator=_ForToml)}


def keys_at(location: Sequence[int | str]) -> list[str]:
    """The keys of the table that these keys and indexes lead to."""
    root = schema()

    def walk(node: dict[str, Any], rest: Sequence[int | str]) -> Iterator[str]:
        if "$ref" in node:
            yield from walk(root["$defs"][node["$ref"].rpartition("/")[2]], rest)
        elif "anyOf" in node:
            for member in node["anyOf"]:
                yield from walk(member, rest)
        elif not rest:
            yield from node.get("properties", ())
        elif (
            inner := node.get("properties", {}).get(rest[0])
            or node.get("items")
            or node.get("additionalProperties")
        ):
            yield from walk(inner, rest[1:])

    return sorted(set(walk(root, location)))
