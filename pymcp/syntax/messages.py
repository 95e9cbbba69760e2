"""Source excerpts for error messages."""

_CONTEXT_LENGTH = 60  # characters shown on each side of a marker


def format_source_marker(source: str, start: int, end: int) -> str:
    """Return the line that contains `start`, with carets under the span."""
    prefix = source[:start].rpartition("\n")[2].lstrip()[-_CONTEXT_LENGTH:]
    suffix = source[start:].partition("\n")[0][:_CONTEXT_LENGTH]
    line = "".join(char if char.isprintable() else " " for char in prefix + suffix).rstrip()
    return f"    {line}\n    {' ' * len(prefix)}{'^' * max(1, min(end - start, len(suffix)))}"
