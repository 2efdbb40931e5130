- name: Show the outcomes # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ duckboard_outcomes | duckboard_outcome_table }}"
  run_once: true

- name: Fail where a robot failed
  ansible.builtin.fail:
    msg: "{{ duckboard_outcome.detail }}"
  when: duckboard_outcomes[inventory_hostname].state == 'FAILED'

- name: Fail if no robot answered
  ansible.builtin.fail:
    msg: no robot answered
  when: duckboard_outcomes.values() | rejectattr('state', 'eq', 'unreachable') | list | length == 0
