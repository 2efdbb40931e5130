# A failure is noted and not raised, so that the report still runs. It ends all further turns.
- name: Stop after a failure
  ansible.builtin.meta: end_play
  when: "'FAILED' in duckboard_outcomes.values() | map(attribute='state')"

- name: Take a turn, once
  when: duckboard_outcome is not defined
  block:
    - name: Install or update
      ansible.builtin.include_tasks: main.yml
  rescue:
    - name: Note the failure
      ansible.builtin.set_fact:
        duckboard_outcome:
          state: FAILED
          detail: "{{ duckboard_lost if ansible_failed_result.offline | default(false) else '' }}{{ duckboard_reason }}"
      vars:
        duckboard_lost: "the connection was lost, so the outcome is unknown: "
        duckboard_reason: "{{ ansible_failed_result.msg | regex_replace('^.*The filter plugin .*? failed: ') }}"
