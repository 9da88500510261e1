"""The lines in start-up files that load a prefix's profile. Each prefix has one line, and the last wins."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.facts.paths import PathState
from gpurig.operations.blocks import BEGIN, read_block, remove_block, with_block
from gpurig.operations.files import Edit
from gpurig.operations.shared_files import SharedFile
from gpurig.templating import render

SYNTAXES = ("sh", "fish", "csh")

# What templates/hook.j2 renders, for any prefix.
_HOOK = re.compile(
    r"if (?:\[ |test |\()-r (.*/etc/gpurig/profile\.\w+'?)"
    r"(?: \]; then \.|; source|\) source) \1(?:; fi|; end)?"
)


def get_profile_path(prefix: str, syntax: str) -> str:
    return f"{prefix}/etc/gpurig/profile.{syntax}"


def list_foreign_hooks(content: bytes, prefix: str) -> list[str]:
    """Return the lines of `content` that load the profile of another prefix than `prefix`."""
    return _merge_hooks(content.decode(errors="replace"), prefix, None)


def _render_hook(prefix: str, syntax: str) -> str:
    return render("hook", syntax=syntax, profile=get_profile_path(prefix, syntax)).rstrip("\n")


def _merge_hooks(text: str, prefix: str, syntax: str | None) -> list[str]:
    """Return the hooks in `text`, in their order, with that of `prefix` in `syntax`. None removes it."""
    hooks = [line for line in re.split(r"\r?\n", text) if _HOOK.fullmatch(line)]
    expected = [_render_hook(prefix, syntax)] if syntax else []
    if hooks == expected:
        return hooks
    obsolete = {_render_hook(prefix, other) for other in SYNTAXES if other != syntax}
    return [hook for hook in dict.fromkeys([*hooks, *expected]) if hook not in obsolete]


def _join_lines(hooks: Sequence[str]) -> str:
    return "".join(f"{hook}\n" for hook in hooks)


@dataclass(frozen=True)
class HookFile(SharedFile):
    """A start-up file that holds nothing but hooks."""

    prefix: str
    syntax: str | None  # None: the hook of `prefix` is removed

    def merge_content(self, content: str) -> str:
        hooks = _merge_hooks(content, self.prefix, self.syntax)
        is_unaffected = not self.syntax and len(hooks) == len(_HOOK.findall(content))
        return content if is_unaffected else _join_lines(hooks)


@dataclass(frozen=True)
class HookBlock(Edit):
    """The marked block of hooks in an unmanaged start-up file."""

    prefix: str
    syntax: str | None  # None: the hook of `prefix` is removed, and the block with the last hook
    at_top: bool = False
    initial_content: str = ""  # what a new file holds before the block; from then on it is the user's

    def edited(self, seen: PathState) -> tuple[bytes, str]:
        content = seen.content if seen.kind else self.initial_content.encode()
        block = read_block(content).decode(errors="replace")
        hooks = _merge_hooks(block, self.prefix, self.syntax)
        merged = with_block(content, _join_lines(hooks).encode(), at_top=self.at_top)
        if self.syntax:
            is_altered = BEGIN in content and not list_foreign_hooks(block.encode(), self.prefix)
            return (
                merged,
                "gpurig's lines were changed" if is_altered else "it does not load gpurig's profile",
            )
        if len(hooks) == len(_HOOK.findall(block)):
            return content, ""
        return merged if hooks else remove_block(content), f"it loads the profile of {self.prefix}"
