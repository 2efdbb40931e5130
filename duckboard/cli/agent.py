import gc
import sys
from pathlib import Path

import click

from duckboard import paths
from duckboard.cli.options import PATH, config_option, policy_dir_option, socket_option


@click.command()
@config_option
@socket_option
@policy_dir_option
@click.option(
    "--state-dir",
    type=PATH,
    default=paths.STATE_DIR,
    show_default=True,
    help="Where recordings and loaded policies are kept.",
)
@click.option(
    "--body",
    "body_spec",
    type=str.lower,
    metavar="BODY",
    default="bus",
    envvar="DUCKBOARD_BODY",
    show_default=True,
    show_envvar=True,
    help="bus, twin, fake or sim:HOST:PORT.",
)
@click.option(
    "--robot", type=PATH, metavar="FILE.json", help="With --body twin: one robot's figures."
)
@click.option("--socket-group", default="robot", show_default=True, help="Who may use the socket.")
@click.option(
    "--allow-joint-order",
    is_flag=True,
    envvar="DUCKBOARD_ALLOW_JOINT_ORDER",
    show_envvar=True,
    help="On the bus, run a policy whose metadata gives another joint order.",
)
def command(
    config_file: Path | None,
    socket_path: Path,
    policy_dir: Path | None,
    state_dir: Path,
    body_spec: str,
    robot: Path | None,
    socket_group: str,
    allow_joint_order: bool,
) -> None:
    """Run the policies at 50 Hz, in robotd's place."""
    if robot and body_spec != "twin":
        raise click.UsageError("--robot gives the twin's figures, so it needs --body twin")

    # Imports make almost no garbage, so collections among them would only cost time.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)

    from duckboard.policy.gate import Gate
    from duckboard.policy.known_files import KnownFiles

    gate = click.get_current_context().with_resource(Gate())
    known = KnownFiles(state_dir.absolute())
    if not known.files:
        gate.prepare()

    from duckboard.agent.policies.opener import Opener
    from duckboard.config.layers import read_config
    from duckboard.slots.plan import plan_slots

    config_file = config_file and config_file.absolute()
    config, on_bus = read_config(config_file), body_spec == "bus"
    opener = Opener(
        gate,
        known,
        config.settings.control.hz,
        real_body=on_bus,
        allow_joint_order=allow_joint_order,
    )
    opener.gate_ahead(plan_slots(config.settings.policy, policy_dir))

    # These take about as long as the gate needs for seven files.
    _import_asyncio_without_tls()
    import logging

    from duckboard.agent.daemon import Agent, Options
    from duckboard.agent.logs import queued_logging
    from duckboard.agent.loop.servo_bus import bus_body
    from duckboard.agent.rpc.listener import claim_socket
    from duckboard.bodies.body import Body
    from duckboard.bodies.choose import make_body

    body: Body
    if on_bus:
        config.require_stock_bus()
        body = bus_body(config.settings, state_dir.absolute(), config_file=config_file)
    else:
        try:
            body = make_body(body_spec, hz=config.settings.control.hz, figures_file=robot)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--body") from None
    options = Options(config_file, policy_dir, state_dir.absolute(), allow_joint_order)
    with queued_logging(), claim_socket(socket_path, socket_group) as listener:
        if body.bus_status and body.bus_status.warning:
            logging.getLogger("duckboard").warning("%s", body.bus_status.warning)
        agent = Agent(config, body, gate, options, opener=opener)
        gc.freeze()
        gc.enable()
        agent.run(listener)


def _import_asyncio_without_tls() -> None:
    """asyncio loads OpenSSL's TLS if it can. A Unix socket needs none."""
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        import asyncio  # noqa: F401

        del sys.modules["ssl"]
