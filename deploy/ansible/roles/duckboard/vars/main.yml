# A terminal would mix progress into the JSON.
ansible_ssh_use_tty: false # noqa: var-naming[no-role-prefix]

# These five are quoted for the robot's shell.
duckboard_state: "{{ (duckboard_root ~ '/var/lib/robot/duckboard') | quote }}"
duckboard_program: "{{ duckboard_state }}/current/bin/duckboard"
duckboard_place: "--json {{ ('--root ' ~ duckboard_root | quote) if duckboard_root else '' }}"
duckboard_daemon: "{{ ('--socket ' ~ duckboard_socket | quote) if duckboard_socket else '' }}"
duckboard_flags: "{{ duckboard_place }} {{ duckboard_options | map('string') | map('quote') | join(' ') }}"

duckboard_report_file: "{{ duckboard_reports_dir }}/{{ inventory_hostname }}.tar.gz"

duckboard_outcomes: >-
  {{ dict(ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars)
  | map(attribute='duckboard_outcome', default={'state': 'not tried', 'detail': ''}))) }}
