# A doctor that finds a fault exits 1. That is an answer, and so is silence.
- name: Run the doctor
  duckboard_shell:
    script: |
      [ -L {{ duckboard_state }}/current ] || { echo duckboard is not installed >&2; exit 1; }
      {{ duckboard_program }} doctor {{ duckboard_place }} {{ duckboard_daemon }}
    json: true
  register: duckboard_examined
  check_mode: false
  failed_when: false

- name: Compare the robots # noqa: run-once[task]
  run_once: true
  vars:
    duckboard_results: >-
      {{ dict(ansible_play_hosts_all
      | zip(ansible_play_hosts_all | map('extract', hostvars, 'duckboard_examined'))) }}
  block:
    - name: Show who differs
      ansible.builtin.debug:
        msg: "{{ duckboard_results | duckboard_survey_table }}"

    - name: Make the folder for the survey # noqa: risky-file-permissions
      ansible.builtin.file:
        path: "{{ duckboard_survey_dir | expanduser | realpath }}"
        state: directory
      delegate_to: localhost
      become: false
      when: duckboard_survey_dir | length > 0

    - name: Save the table and every report
      ansible.builtin.copy:
        dest: "{{ duckboard_survey_dir | expanduser | realpath }}/{{ item }}"
        content: "{{ duckboard_files[item] }}\n"
        mode: "0644"
      vars:
        duckboard_files:
          survey.txt: "{{ duckboard_results | duckboard_survey_table | join('\n') }}"
          survey.json: "{{ duckboard_results | duckboard_reports | to_nice_json }}"
      loop: [survey.txt, survey.json]
      delegate_to: localhost
      become: false
      when: duckboard_survey_dir | length > 0

    - name: Fail if no robot answered
      ansible.builtin.fail:
        msg: no robot answered
      when: duckboard_results.values() | rejectattr('offline') | list | length == 0
