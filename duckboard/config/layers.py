"""Reads robotd.toml: the upper file over the base, or one named file alone."""

import codecs
import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from duckboard import paths, schema
from duckboard.config.nesting import MAX_DEPTH, parse_shallow
from duckboard.config.settings import Settings
from duckboard.errors import ConfigFault
from duckboard.files import MIB, MissingFile, UnreadableFile, read_regular
from duckboard.paths import LIVE, Root
from duckboard.robot import CONTROL_HZ

Table = dict[str, Any]
MAX_CONFIG_BYTES = MIB
MAX_SKILLS = 256
_MOST_KEYS_NAMED = 50
_HARDWARE = re.compile(rb"(?ms)^[ \t]*+\[[ \t]*+(?:board|bus)[ \t]*+\].*?(?=^[ \t]*+\[|\Z)")
_SMOOTHING = (
    "control.cmd_alpha",
    "control.head_alpha",
    "policy.head_lowpass",
    "policy.legs_lowpass",
)


@dataclass(frozen=True)
class Config:
    settings: Settings
    table: Table
    """Both layers, merged, with other programs' sections."""
    sources: dict[str, Path]
    """The file that set each of our keys, as in `policy.walk`. The others have their defaults."""
    unknown_keys: tuple[str, ...]
    warnings: tuple[str, ...]
    upper_fault: ConfigFault | None
    """Why the upper file was ignored."""
    write_path: Path
    beneath: Settings
    """What applies where the file at `write_path` is silent."""
    hardware_fault: ConfigFault | None = None
    """Why not even the ignored file's [board] and [bus] could be read."""

    def require_stock_bus(self) -> None:
        """Refuse a config that marks other servos, whose protocol and gains are not ours."""
        if self.hardware_fault:
            raise self.hardware_fault
        marks = [key for key in self.unknown_keys if key.startswith("bus.")]
        if self.settings.bus.port.lower().startswith("feetech:"):
            marks.append("bus.port")
        if marks:
            raise ConfigFault(
                f"{', '.join(marks)} marks a robot with other servos, so the port stays closed",
                expected="only a serial `port` and `fast_sync_read` under [bus]",
                found=", ".join(marks),
                fix="run the fork made for those servos; on stock XL330s, remove the key",
                path=self.sources.get(marks[0]),
            )


def read_config(file: Path | None = None, root: Root = LIVE) -> Config:
    """An invalid base file, or named `file`, raises. An invalid upper file is only reported."""
    table: Table = {}
    sources: dict[str, Path] = {}
    upper_fault = hardware_fault = None
    warnings = []
    layers = [file] if file else [paths.BASE_CONFIG, paths.UPPER_CONFIG]
    for path in layers:
        beneath = schema.parse(Settings, table, {})
        content = None
        try:
            content = read_layer(path, root)
            layer = parse_layer(content or b"", path)
        except ConfigFault as fault:
            if path == layers[0]:
                raise
            upper_fault = fault
            try:
                layer = _hardware_sections(content or b"", path)
            except ConfigFault:
                hardware_fault = fault
                continue
        if file and content is None:
            warnings.append(f"{file} does not exist, so every key has its default")
        table = _merge(table, layer)
        sources |= dict.fromkeys(_our_keys(layer), path)
    unknown: dict[str, list[str]] = {}
    settings = schema.parse(Settings, table, unknown)
    for key, known in list(unknown.items())[:_MOST_KEYS_NAMED]:
        if warning := _unknown_key_warning(key, known, table):
            source = sources.get(key.partition("[")[0])
            warnings.append(f"{source}: {warning}" if source else warning)
    warnings += _doubtful_values(settings)
    ours = tuple(key for key in unknown if "." in key)
    return Config(
        settings,
        table,
        sources,
        ours,
        tuple(warnings),
        upper_fault,
        layers[-1],
        beneath,
        hardware_fault,
    )


def read_layer(path: Path, root: Root = LIVE) -> bytes | None:
    try:
        return read_regular(root.locate(path), MAX_CONFIG_BYTES)
    except MissingFile:
        return None
    except UnreadableFile as fault:
        raise ConfigFault(
            fault.message, expected=fault.expected, found=fault.found, fix=fault.fix, path=path
        ) from None


def parse_layer(content: bytes, path: Path) -> Table:
    """Parse one file, and check the types of our keys."""
    try:
        table = parse_shallow(content.decode("utf-8-sig"))
        skills = schema.parse(Settings, table, {}).policy.skill
        if len(skills) > MAX_SKILLS:
            raise schema.Mismatch("policy.skill", f"at most {MAX_SKILLS}", f"{len(skills)} entries")
    except schema.Mismatch as wrong:
        raise ConfigFault(
            str(wrong),
            expected=wrong.expected,
            found=wrong.found,
            fix=f"correct {wrong.key}, or remove it to get the default",
            path=path,
        ) from None
    except RecursionError:
        raise ConfigFault(
            f"is nested over the limit of {MAX_DEPTH} levels",
            expected=f"at most {MAX_DEPTH} levels of tables, arrays and dotted keys",
            found="more",
            fix="check that this is the right file",
            path=path,
        ) from None
    except ValueError as error:
        not_utf8 = isinstance(error, UnicodeError)
        raise ConfigFault(
            f"is not {'UTF-8 text' if not_utf8 else 'valid TOML'}: {error}",
            expected="TOML, saved as UTF-8",
            found=str(error),
            fix="save the file as UTF-8" if not_utf8 else "correct the line that is named",
            path=path,
        ) from None
    return table


def _hardware_sections(content: bytes, path: Path) -> Table:
    """A typo elsewhere in the file must not turn the IMU, or open the port to other servos."""
    return parse_layer(b"".join(_HARDWARE.findall(content.removeprefix(codecs.BOM_UTF8))), path)


def _doubtful_values(settings: Settings) -> Iterator[str]:
    if (hz := settings.control.hz) != CONTROL_HZ:
        yield f"control.hz is {hz}: a policy trained at {CONTROL_HZ} Hz runs at the wrong speed"
    for key in _SMOOTHING:
        if attrgetter(key)(settings) == 0:
            yield f"{key} is 0, so what it smooths never moves; 1 turns the smoothing off"


def _merge(lower: Table, upper: Table) -> Table:
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = _merge(lower[key], value) if both_tables else value
    return merged


def _our_keys(layer: Table) -> Iterator[str]:
    for section in Settings.__dataclass_fields__:
        yield from (f"{section}.{key}" for key in layer.get(section, ()))


def _unknown_key_warning(key: str, known: list[str], table: Table) -> str | None:
    if key in table:
        if not isinstance(table[key], dict | list):
            return f"{key:.100} stands outside any section, and is ignored"
        # Other programs own the other sections, so only a near miss is worth a word.
        near = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8)
        return f"section [{key}] is ignored; did you mean [{near[0]}]?" if near else None
    near = difflib.get_close_matches(key.rpartition(".")[2].lower(), known, n=1)
    return f"unknown key {key:.100} is ignored" + (f"; did you mean {near[0]}?" if near else "")
