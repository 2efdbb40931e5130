# Paths on the workstation. Each archive has its .minisig beside it.
duckboard_bundle: ""
duckboard_policies: ""
duckboard_trusted_keys: []
duckboard_revoked_keys: []
duckboard_survey_dir: ""
duckboard_reports_dir: reports

duckboard_take_over: false
duckboard_allow_downgrade: false
# Restart a robot that stands and cannot sit. It has no balance meanwhile, so someone must hold it.
duckboard_yes: false
# More words for `release install` and `service take-over`, such as [--watch, 120].
duckboard_options: []

# Paths on the robot. A first install runs a program from the staging folder.
duckboard_staging: /var/tmp
duckboard_root: ""
duckboard_socket: ""

# The factory image's one login. An inventory's own `ansible_user` wins.
ansible_user: microduck # noqa: var-naming[no-role-prefix]
# Without this, a robot that loses power in its turn would hang the run.
ansible_ssh_extra_args: -o ServerAliveInterval=15 -o ServerAliveCountMax=8 # noqa: var-naming[no-role-prefix]
