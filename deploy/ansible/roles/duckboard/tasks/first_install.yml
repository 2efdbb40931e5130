- name: Require a bundle and a key
  ansible.builtin.assert:
    that:
      - duckboard_wanted.release | length > 0
      - duckboard_wanted.trusted | length > 0
    fail_msg: duckboard is not installed here, so it needs duckboard_bundle and duckboard_trusted_keys
    quiet: true

# The robot has nothing to verify it with yet.
- name: Verify the bundle on the workstation
  ansible.builtin.command:
    argv: [minisign, -V, -P, "{{ item }}", -m, "{{ duckboard_wanted.release.path }}"]
  loop: "{{ duckboard_wanted.trusted }}"
  delegate_to: localhost
  become: false
  check_mode: false
  register: duckboard_verified
  changed_when: false
  failed_when: false

- name: Require a trusted signature
  ansible.builtin.assert:
    that: duckboard_verified.results | selectattr('rc', 'eq', 0) | list | length > 0
    fail_msg: >-
      minisign finds no trusted signature on {{ duckboard_wanted.release.path }}:
      {{ duckboard_verified.results[0].stderr or duckboard_verified.results[0].msg }}
    quiet: true

- name: Send the bundle, and run its installer
  duckboard_shell:
    files:
      - "{{ duckboard_wanted.release.path }}"
    staging: "{{ duckboard_staging }}"
    script: |
      set -e
      umask 022
      tar -xzof "$1"
      sh ./*/install.sh {{ duckboard_flags }}
    json: true
