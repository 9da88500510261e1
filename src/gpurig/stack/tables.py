"""What the tables of a stack have in common."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from gpurig.onhost.urls import normalize_urls
from gpurig.stack.values import (
    Line,
    Sha256,
)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def key(default: object, meaning: str, *, usually: str = "", **more: Any) -> Any:
    """The schema and docs/reference.md are made of these. `usually` is the default in words."""
    return Field(
        default, description=meaning, json_schema_extra={"x-default": usually} if usually else None, **more
    )


def controller_file(name: str, info: ValidationInfo) -> str:
    path = Path((info.context or {}).get("folder", "."), Path(name).expanduser()).absolute()
    if not path.is_file():
        raise ValueError(f"there is no file {path} on this machine")
    return str(path)


class Archived(Table):
    """A component that can come from a file of the user's in place of its usual source."""

    archive: Line | None = key(
        None,
        "An `http(s)` address, or a file on the controller, relative to the stack file. It takes the "
        "place of `source`.",
    )
    sha256: Sha256 | None = key(
        None,
        "Required with an address, and checked for a file if given. Without `archive`, it replaces the "
        "hash that the maker publishes, which old drivers and Bazels lack.",
    )

    @field_validator("archive")
    @classmethod
    def _locate(cls, archive: str | None, info: ValidationInfo) -> str | None:
        if archive is None or archive.startswith(("http://", "https://")):
            # With a space left in it, the rest of the URL would escape redaction.
            return archive and normalize_urls(archive.replace(" ", "%20"))
        if "://" in archive:
            raise ValueError("expected an http:// or https:// address, or the path of a file")
        return controller_file(archive, info)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.archive and (other := self.model_fields_set & {"source", "commit", "path"}):
            raise ValueError(f"give either archive or {other.pop()}, not both")
        if self.archive and "://" in self.archive and not self.sha256:
            raise ValueError("an archive given by address needs its sha256")
        return self


class Abridged(Archived):
    """A table in whose place the value of one of its keys can stand."""

    bare: ClassVar[str] = "version"

    @model_validator(mode="before")
    @classmethod
    def _in_full(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Abridged) else {cls.bare: value}
