"""Reads robotd.toml: the upper file over the base, or one named file alone."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from duckboard import paths, schema
from duckboard.config import keys
from duckboard.config.nesting import MAX_DEPTH, parse_shallow
from duckboard.config.settings import PickupSettings, Settings
from duckboard.errors import ConfigFault, Notice
from duckboard.files import MIB, MissingFile, UnreadableFile, read_regular
from duckboard.paths import LIVE, Root

Table = dict[str, Any]
MAX_CONFIG_BYTES = MIB
MAX_SKILLS = 256
_MOST_KEYS_NAMED = 50
_HARDWARE = re.compile(rb"(?ms)^[ \t]*+\[[ \t]*+(?:board|bus)[ \t]*+\].*?(?=^[ \t]*+\[|\Z)")


class Config(Struct, frozen=True):
    settings: Settings
    table: Table
    """Both layers, merged, with other programs' sections."""
    sources: dict[str, Path]
    """The file that set each of our keys, as in `policy.walk`. The others have their defaults."""
    unknown_keys: tuple[str, ...]
    warnings: tuple[Notice, ...]
    upper_fault: ConfigFault | None
    """Why the upper file was ignored."""
    write_path: Path
    beneath: Settings
    """What applies where the file at `write_path` is silent."""
    hardware_fault: ConfigFault | None = None
    """Why not even the ignored file's [board] and [bus] could be read."""

    @property
    def bus_fault(self) -> ConfigFault | None:
        """Why the port must stay closed: other servos' protocol and gains are not ours."""
        bus = self.table.get("bus", {})
        marks = [f"bus.{key}" for key, value in bus.items() if keys.marks_other_servos(key, value)]
        if self.hardware_fault or not marks:
            return self.hardware_fault
        return ConfigFault(
            f"{', '.join(marks):.300} marks a robot with other servos, so the port stays closed",
            expected="a [bus] of Dynamixel XL330 servos",
            found=f"{', '.join(marks):.300}",
            fix="run the fork made for those servos; on stock XL330s, remove the key",
            path=self.sources.get(marks[0]),
        )

    def require_stock_bus(self) -> None:
        if fault := self.bus_fault:
            raise fault


def read_config(file: Path | None = None, root: Root = LIVE) -> Config:
    """An invalid base file, or named `file`, raises. An invalid upper file is only reported."""
    table: Table = {}
    sources: dict[str, Path] = {}
    upper_fault = hardware_fault = None
    warnings: list[Notice] = []
    ignored: list[str] = []
    layers = [file] if file else [paths.BASE_CONFIG, paths.UPPER_CONFIG]
    for path in layers:
        beneath = schema.parse(Settings, table)
        content = None
        dropped: dict[str, schema.Mismatch] = {}
        try:
            content = read_layer(path, root)
            layer = parse_layer(content or b"", path, dropped)
        except ConfigFault as fault:
            if path == layers[0]:
                raise
            upper_fault, dropped = fault, {}
            try:
                layer = parse_layer(_hardware_sections(content or b""), path, dropped)
            except ConfigFault:
                hardware_fault = fault
                continue
        if file and content is None:
            text = f"{file} does not exist, so every key has its default"
            warnings.append(Notice("config.missing", text))
        table = _merge(table, layer)
        lost = [key for key in dropped if key.count(".") == 1]
        sources |= {key: sources.get(key, path) for key in lost}
        sources |= dict.fromkeys(_our_keys(layer), path)
        ignored += lost
        for wrong in list(dropped.values())[:_MOST_KEYS_NAMED]:
            warnings.append(Notice("config.bad_value", f"{path}: {wrong}, so it is ignored"))
    unknown = dict(schema.unknown_keys(Settings, table))
    settings = _with_ordered_thresholds(schema.parse(Settings, table), warnings)
    for key, known in list(unknown.items())[:_MOST_KEYS_NAMED]:
        if warning := keys.unknown_key_warning(key, known, table):
            source = sources.get(key.partition("[")[0])
            warnings.append(replace(warning, text=f"{source}: {warning}") if source else warning)
    warnings += keys.doubtful_values(settings)
    return Config(
        settings,
        table,
        sources,
        tuple(key for key in (*unknown, *ignored) if "." in key),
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
        raise ConfigFault.recast(fault, path) from None


def parse_layer(
    content: bytes, path: Path, dropped: dict[str, schema.Mismatch] | None = None
) -> Table:
    """Parse one file, and check our keys. Bad values that are not essential go to `dropped`."""
    try:
        table = parse_shallow(content.decode("utf-8-sig"))
        _lower_choices(table)
        _drop_bad_values(table, {} if dropped is None else dropped)
        skills = schema.parse(Settings, table).policy.skill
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


def _lower_choices(table: Table) -> None:
    for section, key in (("board", "version"), ("policy", "mode")):
        if isinstance(values := table.get(section), dict) and isinstance(values.get(key), str):
            values[key] = values[key].lower()


def _drop_bad_values(table: Table, dropped: dict[str, schema.Mismatch]) -> None:
    for wrong in list(schema.mismatches(Settings, table)):
        if keys.is_essential(wrong.key):
            raise wrong
        key = re.sub(r"(\[\d+\])+$", "", wrong.key)  # an array goes whole
        *parents, name = re.findall(r"\w+", key)
        holder: Any = table
        for parent in parents:
            holder = holder[int(parent) if parent.isdigit() else parent]
        holder.pop(name, None)
        dropped.setdefault(key, wrong)


def _hardware_sections(content: bytes) -> bytes:
    """A typo elsewhere in the file must not turn the IMU, or open the port to other servos."""
    return b"".join(_HARDWARE.findall(content.removeprefix(codecs.BOM_UTF8)))


def _with_ordered_thresholds(settings: Settings, warnings: list[Notice]) -> Settings:
    pickup, default = settings.pickup, PickupSettings()
    if 0 < pickup.resume_threshold < pickup.pause_threshold < 1:
        return settings
    text = (
        f"pickup.resume_threshold is {pickup.resume_threshold:g} and pickup.pause_threshold is "
        f"{pickup.pause_threshold:g}, expected 0 < resume < pause < 1, so both have their defaults"
    )
    warnings.append(Notice("config.bad_value", text))
    pickup = replace(
        pickup, pause_threshold=default.pause_threshold, resume_threshold=default.resume_threshold
    )
    return replace(settings, pickup=pickup)


def _merge(lower: Table, upper: Table) -> Table:
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = _merge(lower[key], value) if both_tables else value
    return merged


def _our_keys(layer: Table) -> Iterator[str]:
    for section in Settings.__struct_fields__:
        yield from (f"{section}.{key}" for key in layer.get(section, ()))
