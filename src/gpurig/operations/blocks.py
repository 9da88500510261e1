"""A marked block of lines inside a file that is someone else's."""

BEGIN, END = b"# >>> gpurig >>>", b"# <<< gpurig <<<"
_BOM = b"\xef\xbb\xbf"


def read_block(content: bytes) -> bytes:
    """Return the lines between the markers. If a marker is missing or repeated, return none."""
    _, rows, span = _split_rows(content)
    return b"".join(rows[span][1:-1]) if span else b""


def remove_block(content: bytes) -> bytes:
    start, rows, span = _split_rows(content)
    if span:
        del rows[span]
    return start + b"".join(rows)


def with_block(content: bytes, text: bytes, *, at_top: bool) -> bytes:
    """Replaces the block where it stands, or adds it. No byte outside the markers changes."""
    block = [BEGIN + b"\n", *text.splitlines(keepends=True), END + b"\n"]
    start, rows, span = _split_rows(content)
    if span:
        rows[span] = block
        return start + b"".join(rows)
    bare = [row.rstrip(b"\r\n") for row in rows]
    if BEGIN in bare or END in bare:
        # With a marker lost or doubled the block has no known extent, so only lines of ours are taken out.
        ours = {row.rstrip(b"\n") for row in block}
        rows = [row for row, plain in zip(rows, bare, strict=True) if plain not in ours]
    if at_top:
        return start + b"".join(block + rows)
    return start + b"".join(rows + [b"\n"] * bool(rows and not rows[-1].endswith(b"\n")) + block)


def _split_rows(content: bytes) -> tuple[bytes, list[bytes], slice | None]:
    """Return the byte order mark, the lines after it, and the block's range with its markers."""
    start = _BOM if content.startswith(_BOM) else b""
    rows = content.removeprefix(start).splitlines(keepends=True)
    bare = [row.rstrip(b"\r\n") for row in rows]
    is_valid = bare.count(BEGIN) == bare.count(END) == 1 and bare.index(BEGIN) < bare.index(END)
    return start, rows, slice(bare.index(BEGIN), bare.index(END) + 1) if is_valid else None
