"""What several checks need, gathered once and side by side."""

import os
import shlex
import shutil
import time
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from duckboard import paths
from duckboard.background import in_background
from duckboard.config.layers import Config, read_config
from duckboard.config.settings import Settings
from duckboard.doctor.answers import Answers, ask_daemon
from duckboard.errors import ConfigFault
from duckboard.interpreter import bundle_root
from duckboard.paths import LIVE, Root
from duckboard.policy.gate import Gate, Verdict
from duckboard.policy.versions import RuntimeFault
from duckboard.release.units import AGENT, Units
from duckboard.servos.findings import Places
from duckboard.slots.history import as_tuned
from duckboard.slots.plan import plan_slots
from duckboard.slots.validation import Validation
from duckboard.slots.verdict import ConfigVerdict, examine_header, judge_config

T = TypeVar("T")
_TEXT_LIMIT = 1 << 20
_SHARE_FOR_WAITING = 0.8


class DoctorOptions(Struct, frozen=True):
    """What is None is the daemon's own, or else the robot's default."""

    root: Root = LIVE
    socket: Path | None = None
    config_file: Path | None = None
    policy_dir: Path | None = None
    state_dir: Path | None = None
    bus: bool = False
    strict: bool = False


class Evidence:
    def __init__(self, request: DoctorOptions, gate: Gate, timeout_s: float) -> None:
        self._stop_waiting_at = time.monotonic() + _SHARE_FOR_WAITING * timeout_s
        self.request, self.root, self._gate = request, request.root, gate
        self.live = request.root.folder is None
        self.socket = request.socket or (paths.SOCKET if self.live else None)
        self.runtime = in_background(self._import_runtime)
        self.answers = in_background(lambda: ask_daemon(self.socket) if self.socket else Answers())
        self.config = in_background(self._read_config)
        self.verdict = in_background(self._judge_config)
        """None where the config cannot be read."""
        self.slots = in_background(lambda: each.slots if (each := self.verdict.result()) else None)

    @property
    def daemon(self) -> Answers:
        return self.answers.result()

    @property
    def slots_if_any(self) -> Validation[Verdict] | None:
        """For a check that must not hang or crash because the gate does."""
        wait([self.slots], self._stop_waiting_at - time.monotonic())
        return self.slots.result() if self.slots.done() and not self.slots.exception() else None

    def if_time_allows(self, work: Callable[[Gate], T]) -> T | None:
        """For slow work that a check can do without."""
        if (left_s := self._stop_waiting_at - time.monotonic()) <= 0:
            return None
        future = in_background(lambda: work(self._gate))
        return future.result() if wait([future], left_s).done else None

    @property
    def settings(self) -> Settings:
        config = self.config.result()
        return config.settings if isinstance(config, Config) else Settings()

    @property
    def driver(self) -> str | None:
        """The daemon that runs this robot, or that would."""
        units = Units(self.root)
        planned = "duckboard" if units.is_enabled(AGENT) else "robotd" if units.has_robotd else None
        return self.daemon.name or planned

    @property
    def config_file(self) -> Path | None:
        return self.request.config_file or self._agents(self.daemon.agent.config_file)

    @property
    def config_files(self) -> list[Path]:
        return [file] if (file := self.config_file) else [paths.BASE_CONFIG, paths.UPPER_CONFIG]

    @property
    def policy_dir(self) -> Path:
        chosen = self.request.policy_dir or self._agents(self.daemon.agent.policy_dir)
        if not chosen and self.driver == "robotd":
            # It knows nothing of our sets, and names its folder only in the slots' paths.
            defaults = [s for s in self.daemon.slots.values() if not s.overridden]
            folders = (self.robots_path(s.path).parent for s in defaults if s.path)
            chosen = next(folders, paths.STOCK_POLICY_DIR)
        return Path(os.path.abspath(chosen or paths.default_policy_dir(self.root)))

    @property
    def state_dir(self) -> Path:
        return (
            self.request.state_dir or self._agents(self.daemon.agent.state_dir) or paths.STATE_DIR
        )

    @property
    def places(self) -> Places:
        return Places(self.config_file, self.state_dir)

    def robots_path(self, path: str) -> Path:
        """A daemon that runs on a copy's files knows them by this machine's paths."""
        folder = self.root.folder
        inside = folder and Path(path).is_relative_to(folder)
        return "/" / Path(path).relative_to(folder) if folder and inside else Path(path)

    def text(self, path: Path | str) -> str:
        """Empty for what is absent, unreadable or no regular file."""
        file = self.root.locate(Path(path))
        try:
            if not file.is_file():
                return ""
            with file.open("rb") as opened:
                return opened.read(_TEXT_LIMIT).decode("utf-8-sig", "replace").strip("\0 \r\n")
        except OSError:
            return ""

    def client_command(self, *words: object) -> str:
        """A command for this daemon, to be pasted."""
        elsewhere = self.socket and self.socket != paths.SOCKET
        return _duckboard(*words, *(("--socket", self.socket) if elsewhere else ()))

    def root_command(self, *words: object) -> str:
        return f"sudo {_duckboard(*words, *(() if self.live else ('--root', self.root.folder)))}"

    def servo_command(self, *words: object) -> str:
        command = f"sudo {_duckboard('servo', *words, *self.places.options('servo'))}"
        if name := self.daemon.name:
            return f"sudo systemctl stop {name} && {command}; sudo systemctl start {name}"
        return command

    @property
    def restart_command(self) -> str:
        return f"sudo systemctl restart {self.driver or 'duckboard'}"

    @property
    def journal_command(self) -> str:
        return f"sudo journalctl -u {self.driver or 'duckboard'} -n 50"

    def _agents(self, told: str | None) -> Path | None:
        if not told:
            return None
        path = self.robots_path(told)
        return path if self.live or os.path.exists(self.root.locate(path)) else None

    def _import_runtime(self) -> str | RuntimeFault:
        try:
            return self._gate.runtime()
        except RuntimeFault as fault:
            return fault

    def _read_config(self) -> Config | ConfigFault:
        try:
            return read_config(self.config_file, self.root)
        except ConfigFault as fault:
            return fault

    def _judge_config(self) -> ConfigVerdict | None:
        config = self.config.result()
        if isinstance(config, ConfigFault) or (config.upper_fault and config.upper_fault.denied):
            return None
        policy = config.settings.policy
        # The mode can be switched without a trace in the config.
        if mode := self.daemon.policies.mode:
            policy = replace(policy, mode="roller" if mode == "roller" else "walk")
        plan = plan_slots(policy, self.policy_dir, self.root)
        verdict = judge_config(config, plan, self._examine, self.root)
        if self.driver == "robotd":  # it runs each file without our tuning
            return verdict
        return replace(verdict, slots=as_tuned(verdict.slots, self.root.locate(self.state_dir)))

    def _examine(self, path: Path) -> Verdict:
        if isinstance(self.runtime.result(), str):
            return self._gate.validate(path, run=self.live, root=self.root)
        return examine_header(path, self.root)


def _duckboard(*words: object) -> str:
    # A read-only root has no place for the link that puts a bundle on the PATH.
    bundle = None if shutil.which("duckboard") else bundle_root()
    return shlex.join(map(str, [bundle / "bin/duckboard" if bundle else "duckboard", *words]))
