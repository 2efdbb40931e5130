"""Text from files, logs and sockets, made safe for a terminal."""


def printable(text: object) -> str:
    """One line, with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )
