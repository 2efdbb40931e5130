# Installs or updates the group `ducks`: a canary, then batches. See docs/fleet.md.
- name: Go one robot at a time, until a canary has passed
  hosts: ducks
  gather_facts: false
  become: true
  serial: 1
  tasks:
    - name: Take this robot's turn
      ansible.builtin.import_role:
        name: duckboard
        tasks_from: turn

    - name: Leave the rest to the batches
      ansible.builtin.meta: end_play
      when: duckboard_passed_a_gate | default(false)

- name: Do the rest in batches
  hosts: ducks
  gather_facts: false
  become: true
  serial: "{{ duckboard_batch | default('25%') }}"
  tasks:
    - name: Take each robot's turn
      ansible.builtin.import_role:
        name: duckboard
        tasks_from: turn

- name: Report
  hosts: ducks
  gather_facts: false
  tasks:
    - name: Show what became of each robot
      ansible.builtin.import_role:
        name: duckboard
        tasks_from: report

    - name: Fail where a robot was missed
      ansible.builtin.fail:
        msg: it did not answer, so it may lack this update; run again when it is on
      when: duckboard_outcome.state | default('') == 'unreachable'
