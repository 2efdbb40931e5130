# The agent on a real robot. docs/container.md says what to prepare, and what has been tried.
name: duckboard
services:
  duckboard:
    image: localhost/duckboard:${DUCKBOARD_VERSION:?set it to the version that you loaded}
    command: [agent]
    restart: unless-stopped

    # The socket belongs to the agent's own group, so that is the board's `robot`.
    user: "10001:${ROBOT_GID:?set it to the id of the group robot}"
    group_add:
      - "${SERIAL_GID:?set it to the id of the group that owns /dev/ttyS2}"
    devices:
      - /dev/ttyS2:/dev/ttyS2 # the servos and the IMU

    volumes:
      - /run/duckboard:/run/duckboard # robotd.sock
      - /var/lib/robot:/var/lib/robot # overrides, loaded policies and recordings
      - /etc/robot:/etc/robot:ro # the base config
      - /opt/robot/policies:/opt/robot/policies:ro # the stock policies

    read_only: true
    tmpfs: [/tmp]
    network_mode: none
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 512m # as in deploy/duckboard.service
    ulimits:
      rtprio: 50 # lets the tick ask for real-time priority without root

    # The image's own check again, because podman ignores the one in an OCI image.
    healthcheck:
      test: [CMD, duckboard, status]
      interval: 30s
      timeout: 20s
      start_period: 60s
