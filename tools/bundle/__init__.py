"""The relocatable archive: Debian's Python, pinned wheels and duckboard, cross-built."""
