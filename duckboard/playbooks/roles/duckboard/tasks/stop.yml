# A rest sits the robot down before its torque goes.
- name: Rest the robot, or else stop its policy
  duckboard_shell:
    script: |
      if {{ duckboard_program }} rest --json {{ duckboard_daemon }} >/dev/null 2>&1; then
        echo '{"changed": true, "did": "resting"}'
      else
        {{ duckboard_program }} disable --json {{ duckboard_daemon }}
      fi
    json: true
  register: duckboard_stopped
  failed_when: false

# A robot that does not answer may well be walking.
- name: Note what became of it
  ansible.builtin.set_fact:
    duckboard_outcome:
      state: "{{ 'FAILED' if 'msg' in duckboard_stopped else 'stopped' }}"
      detail: >-
        {{ duckboard_stopped.msg if 'msg' in duckboard_stopped
        else duckboard_stopped.document.did | default('disabled: it stands with no balance') }}

- name: Show what became of each robot
  ansible.builtin.import_tasks: report.yml
