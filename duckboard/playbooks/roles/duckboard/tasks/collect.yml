- name: Make the report, and fetch it
  duckboard_shell:
    script: >-
      {{ duckboard_program }} report --out "$1" {{ duckboard_place }} {{ duckboard_daemon }}
    fetch: "{{ duckboard_report_file }}"
    staging: "{{ duckboard_staging }}"
    json: true
  register: duckboard_collected
  failed_when: false

- name: Note what became of it
  ansible.builtin.set_fact:
    duckboard_outcome:
      state: >-
        {{ 'unreachable' if duckboard_collected.offline | default(false)
        else 'FAILED' if 'msg' in duckboard_collected else 'collected' }}
      detail: >-
        {{ duckboard_collected.msg if 'msg' in duckboard_collected
        else duckboard_report_file ~ ': ' ~ duckboard_collected.document.verdict }}

- name: Show what became of each robot
  ansible.builtin.import_tasks: report.yml
