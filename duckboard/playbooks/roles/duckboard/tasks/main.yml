- name: Read the archives and the keys on the workstation
  ansible.builtin.set_fact:
    duckboard_wanted:
      release: "{{ duckboard_bundle | duckboard_archive('bundle.json') }}"
      policies: "{{ duckboard_policies | duckboard_archive('set.json') }}"
      trusted: "{{ duckboard_trusted_keys | duckboard_keys }}"
      revoked: "{{ duckboard_revoked_keys | duckboard_keys }}"

- name: Refuse a request that is empty or contradicts itself
  ansible.builtin.assert:
    that:
      - duckboard_wanted.values() | select | list | length > 0 or duckboard_take_over | bool
      - duckboard_wanted.trusted | intersect(duckboard_wanted.revoked) | length == 0
    fail_msg: >-
      expected something to do, such as -e duckboard_bundle=FILE, and no key that is both trusted and revoked
    quiet: true

# What is still on trial is left out, since it may yet be rolled back.
- name: See what the robot has
  duckboard_shell:
    script: |
      cd {{ duckboard_state }} 2>/dev/null || exit 0
      [ ! -L current ] || echo duckboard is installed
      [ -L fallback ] || sha256sum current/bundle.json
      [ -L policies/fallback ] || sha256sum policies/current/set.json
      cat trusted_keys/*.[pP][uU][bB]
      exit 0
  register: duckboard_found
  check_mode: false
  failed_when: duckboard_found is failed and not duckboard_found.offline

- name: Note a robot that does not answer
  ansible.builtin.set_fact:
    duckboard_outcome:
      state: unreachable
      detail: "{{ duckboard_found.msg }}"
  when: duckboard_found.offline

- name: Bring the robot up to date
  ansible.builtin.include_tasks: install.yml
  when: not duckboard_found.offline
