# Stops every robot of the group `ducks`. It needs no sudo where the login is in the group `robot`.
- name: Stop the fleet
  hosts: ducks
  gather_facts: false
  tasks:
    - name: Stop each robot
      ansible.builtin.import_role:
        name: duckboard
        tasks_from: stop
