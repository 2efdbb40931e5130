- name: Compare it with what is wanted
  ansible.builtin.set_fact:
    duckboard_is_new: "{{ 'duckboard is installed' not in duckboard_found.stdout }}"
    duckboard_due: >-
      {{ [duckboard_wanted.release, duckboard_wanted.policies] | select
      | rejectattr('digest', 'in', duckboard_found.stdout) | list }}
    duckboard_to_trust: "{{ duckboard_wanted.trusted | reject('in', duckboard_found.stdout) | list }}"
    duckboard_to_revoke: "{{ duckboard_wanted.revoked | select('in', duckboard_found.stdout) | list }}"

- name: Install for the first time
  ansible.builtin.include_tasks: first_install.yml
  when: duckboard_is_new

# Before any archive, so that a new key can sign it and a revoked one cannot.
- name: Trust and revoke keys
  duckboard_shell:
    script: |
      set -e
      umask 022
      cd {{ duckboard_state }}/trusted_keys
      {% for key in duckboard_to_trust %}
      printf 'untrusted comment: minisign public key\n%s\n' {{ key | quote }} > .draft
      sync .draft
      mv .draft {{ key | duckboard_key_file }}
      {% endfor %}
      {% for key in duckboard_to_revoke %}
      for file in *.[pP][uU][bB]; do
        if grep -qsF {{ key | quote }} "$file"; then rm -- "$file"; fi
      done
      {% endfor %}
      sync .
  changed_when: true
  when: (duckboard_to_trust + duckboard_to_revoke) | length > 0

# One task each, since a loop would go on to the policies after a release had failed.
- name: Install the release
  ansible.builtin.include_tasks: archive.yml
  vars:
    duckboard_next: "{{ duckboard_wanted.release }}"
  when: duckboard_wanted.release in duckboard_due and not duckboard_is_new

- name: Install the policy set
  ansible.builtin.include_tasks: archive.yml
  vars:
    duckboard_next: "{{ duckboard_wanted.policies }}"
  when: duckboard_wanted.policies in duckboard_due

- name: Run the agent in robotd's place
  duckboard_shell:
    script: |
      {{ duckboard_consent }}
      {{ duckboard_program }} service take-over {{ duckboard_flags }} </dev/null
    json: true
  register: duckboard_taken_over
  when: duckboard_take_over | bool

- name: Note what was done
  vars:
    duckboard_deeds: >-
      {{ duckboard_due | map(attribute='title') | list
      + ['trusted a key'] * (duckboard_to_trust | length)
      + ['revoked a key'] * (duckboard_to_revoke | length)
      + (['took over'] if duckboard_taken_over is changed else []) }}
  ansible.builtin.set_fact:
    duckboard_outcome:
      state: "{{ ('would change' if ansible_check_mode else 'changed') if duckboard_deeds else 'unchanged' }}"
      detail: "{{ duckboard_deeds | join(', ') }}"
    # A first install validates nothing, so it makes no canary.
    duckboard_passed_a_gate: >-
      {{ duckboard_due | length > (1 if duckboard_is_new else 0) or duckboard_taken_over is changed }}
