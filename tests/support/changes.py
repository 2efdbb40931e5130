"""Changes of policies on the rig, each followed to its end."""

import asyncio


def ended(rig, ticket):
    assert ticket["accepted"], ticket
    for _ in range(500):
        if (report := rig.call("duckboard.change", change=ticket["change"]))["ended"]:
            return report
        rig.tick()
    raise AssertionError(f"the change never ended: {report}")


def change(rig, method, **params):
    return ended(rig, rig.call(method, **params))


def load(rig, slot, path, **params):
    return change(rig, "duckboard.load", slot=slot, path=path and str(path), **params)


def history(rig, slot):
    return [row for row in rig.call("duckboard.history")["history"] if row["slot"] == slot]


def upkeep(rig):
    """What the agent does unasked, four times a second."""
    rig.agent.upkeep()
    rig.agent.worker.submit(int).result()


def answer(rig, method, **params):
    """As `rig.call`, but the change may still be under way."""
    route = rig.agent.routes[method]
    return asyncio.run(route.call(route.parse(params), rig.connection)).to_json()
