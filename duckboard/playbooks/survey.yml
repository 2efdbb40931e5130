# Runs `duckboard doctor` on the group `ducks`, and shows who differs. It changes no robot.
- name: Survey the fleet
  hosts: ducks
  gather_facts: false
  become: true
  tasks:
    - name: Examine and compare
      ansible.builtin.import_role:
        name: duckboard
        tasks_from: survey
