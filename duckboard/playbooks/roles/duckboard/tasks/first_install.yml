- name: Require a bundle and a key
  ansible.builtin.assert:
    that:
      - duckboard_wanted.release | length > 0
      - duckboard_wanted.trusted | length > 0
    fail_msg: duckboard is not installed here, so it needs duckboard_bundle and duckboard_trusted_keys
    quiet: true

# The robot has nothing to verify it with yet.
- name: Require a trusted signature
  ansible.builtin.assert:
    that: duckboard_wanted.release.path | duckboard_is_signed(duckboard_wanted.trusted)
    fail_msg: >-
      there is no trusted signature on {{ duckboard_wanted.release.path }};
      sign it with `duckboard release sign` and a key of duckboard_trusted_keys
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
      set --
      {% for key in duckboard_wanted.trusted %}
      printf 'untrusted comment: minisign public key\n%s\n' {{ key | quote }} > {{ key | duckboard_key_file }}
      set -- "$@" --trust {{ key | duckboard_key_file }}
      {% endfor %}
      sh ./*/install.sh "$@" {{ duckboard_flags }} </dev/null
    json: true
