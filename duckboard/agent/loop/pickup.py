"""Gives the controller the robot's own pick-up detector, where the robot has one."""

import logging
import os
from pathlib import Path

from duckboard import paths
from duckboard.config.settings import PickupSettings, is_off
from duckboard.control.controller import Controller
from duckboard.control.pickup import PickupWatch
from duckboard.errors import Fault, Notice
from duckboard.policy.detector import open_detector
from duckboard.policy.gate import Gate
from duckboard.policy.known_files import KnownFiles

log = logging.getLogger(__name__)


class PickupLoader:
    def __init__(self, controller: Controller, settings: PickupSettings, known: KnownFiles) -> None:
        self._controller, self._settings, self._known = controller, settings, known
        self._fault: Fault | None = None
        self.path: Path | None = None
        """The detector that watches."""

    @property
    def warnings(self) -> list[Notice]:
        watch = self._controller.pickup
        if failure := self._fault or (watch and watch.failure):
            return [Notice("pickup.unusable", f"the robot may not pause when picked up: {failure}")]
        return []

    def load(self, gate: Gate) -> None:
        settings = self._settings
        if not settings.enabled or is_off(settings.model):
            return
        path = Path(settings.model or paths.STOCK_PICKUP_DETECTOR)
        if not (settings.model or os.path.lexists(path)):
            return
        try:
            self._controller.pickup = PickupWatch(open_detector(gate, self._known, path), settings)
        except Fault as fault:
            self._fault = fault
            log.warning("%s (%s)", self.warnings[0], fault.fix)
        else:
            self.path = path
            log.info("the pick-up detector is %s", path)
