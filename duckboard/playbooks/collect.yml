# Saves each robot's `duckboard report` on the workstation. It changes no robot.
- name: Collect the fleet's reports
  hosts: ducks
  gather_facts: false
  become: true
  tasks:
    - name: Collect each robot's report
      ansible.builtin.import_role:
        name: duckboard
        tasks_from: collect
