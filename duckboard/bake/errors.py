from duckboard.errors import Fault


class UnknownImage(Fault):
    code = "bake.unknown_image"


class HiddenByMount(Fault):
    code = "bake.hidden_by_mount"


class NoRoom(Fault):
    code = "bake.no_room"


class BadOutput(Fault):
    code = "bake.bad_output"


class BadOverlay(Fault):
    code = "bake.bad_overlay"


class WouldNotWalk(Fault):
    code = "bake.would_not_walk"
