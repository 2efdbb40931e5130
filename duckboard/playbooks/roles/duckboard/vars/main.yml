# A terminal would mix progress into the JSON.
ansible_ssh_use_tty: false # noqa: var-naming[no-role-prefix]

# These five are quoted for the robot's shell.
duckboard_state: "{{ (duckboard_root ~ '/var/lib/robot/duckboard') | quote }}"
duckboard_program: "{{ duckboard_state }}/current/bin/duckboard"
duckboard_place: "--json {{ ('--root ' ~ duckboard_root | quote) if duckboard_root else '' }}"
duckboard_daemon: "{{ ('--socket ' ~ duckboard_socket | quote) if duckboard_socket else '' }}"
duckboard_flags: "{{ duckboard_place }} {{ duckboard_options | map('string') | map('quote') | join(' ') }}"

# Goes before a command that restarts the daemon. Release 0.2.0 has no --yes, and would drop the
# balance of a robot that cannot sit, so there the robot must not be enabled.
duckboard_consent: |
  {% if duckboard_yes | bool %}
  export DUCKBOARD_YES=1
  {% else %}
  if ! {{ duckboard_program }} release install --help | grep -q -e --yes &&
    {{ duckboard_program }} status --json {{ duckboard_daemon }} |
    sed -n '/^  "agent": {/,/^  }/p' | grep -q '^    "enabled": true'; then
    echo "error: it is enabled, and its release does not ask before it lets a robot topple;" \
      "fix: rest it with stop.yml, or hold it and give -e duckboard_yes=true" >&2
    exit 1
  fi
  {% endif %}

duckboard_report_file: "{{ duckboard_reports_dir }}/{{ inventory_hostname }}.tar.gz"

duckboard_outcomes: >-
  {{ dict(ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars)
  | map(attribute='duckboard_outcome', default={'state': 'not tried', 'detail': ''}))) }}
