"""Two layers of robotd.toml, parted by a form feed: read, planned, then edited."""

import json
from collections.abc import Iterator

from msgspec import Struct, structs
from msgspec.structs import replace

from duckboard import paths
from duckboard.config import editing
from duckboard.config.layers import Config, read_config
from duckboard.config.settings import SLOTS, Settings
from duckboard.errors import ConfigFault
from duckboard.paths import Root
from duckboard.slots.plan import plan_slots
from tools.fuzz.mutators import mutate_value
from tools.fuzz.properties import require_clear, scratch_folder
from tools.fuzz.ranges import require_in_range

MAX_BYTES = 4096


def _sections(table: Struct, prefix: str = "") -> Iterator[tuple[str, dict[str, object]]]:
    """Each table of the settings, with the defaults of its own keys."""
    for name, section in structs.asdict(table).items():
        if isinstance(section, Struct):
            keys = structs.asdict(section).items()
            yield prefix + name, {k: v for k, v in keys if not isinstance(v, Struct)}
            yield from _sections(section, f"{prefix}{name}.")


_SECTIONS = dict(_sections(Settings()))
WORDS = (
    *(f"\n[{section}]\n" for section in _SECTIONS),
    *(f"\n{key} = " for section in _SECTIONS.values() for key in section),
    *("\n[[policy.skill]]\n", "\n[policy.skill.params]\n", "policy.", "params.", "\nname = "),
    *("nan", "inf", "true", "1e999", "0x" + "f" * 30, "1979-05-27T07:32:00Z", "07:32:00", '"none"'),
    *("[]", "{}", "[" * 60, "a." * 30, '"""', "'''", r"\u0000", "\ufeff", "\r\n", " # why", "\f"),
)
mutate = mutate_value


def seeds() -> list[bytes]:
    defaults = [
        f"[{name}]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in section.items() if value)
        for name, section in _SECTIONS.items()
    ]
    skill = (
        '[[policy.skill]] # mine\nname = "bow"\npath = "bow.onnx"\nduration = 2\n'
        "command = [0, 0.5, 0]\nparams = { action_scale = 1 }\n"
    )
    texts = [
        *defaults,
        f'[policy]\nwalk = "a.onnx" # good\n{skill}[audio]\nlevel = 3\n{skill}',
        'policy.walk = "none"\npolicy.skill = [{name = "nod"}]\n',
        'policy = { stand = "b.onnx", mode = "roller" }\n',
        f'[policy]\ngain = 100\n{skill}\f\ufeff[Policy]\r\n[bus]\r\nprot = "x"\r\n',
    ]
    return [text.encode() for text in texts]


def check(data: bytes) -> None:
    root = Root(scratch_folder("card"))
    base, _, upper = data.rpartition(b"\f")
    for path, content in ((paths.BASE_CONFIG, base), (paths.UPPER_CONFIG, upper)):
        root.locate(path).parent.mkdir(parents=True, exist_ok=True)
        root.locate(path).write_bytes(content)
    try:
        config = read_config(root=root)
        require_in_range(config.settings)
        plan = plan_slots(config.settings.policy, root=root)
        assert {*SLOTS, *plan.skill_roles} <= set(plan.choices)
        if config.upper_fault:
            raise config.upper_fault
        _require_faithful_edit(config, root, upper)
        config.require_stock_bus()
    except ConfigFault as fault:
        require_clear(fault)


def _require_faithful_edit(config: Config, root: Root, before: bytes) -> None:
    """An edit changes its own keys and no others, or is refused and changes nothing."""
    file, policy = root.locate(paths.UPPER_CONFIG), config.settings.policy
    try:
        if len(before) % 2:
            editing.set_slots(file, {"stand": 'a "b".onnx', "walk": None})
            wanted = replace(policy, stand='a "b".onnx', walk=config.beneath.policy.walk)
        else:
            kept = config.table.get("policy", {}).get("skill", [])[:1]
            editing.set_skills(file, kept)
            wanted = replace(policy, skill=policy.skill[:1])
    except ConfigFault:
        assert file.read_bytes() == before
        raise
    assert read_config(root=root).settings == replace(config.settings, policy=wanted)
