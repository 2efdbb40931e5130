- name: Send and install {{ duckboard_next.title }}
  duckboard_shell:
    files:
      - "{{ duckboard_next.path }}"
      - "{{ duckboard_next.path }}.minisig"
    staging: "{{ duckboard_staging }}"
    script: |
      {{ duckboard_consent if duckboard_yes | bool or duckboard_next == duckboard_wanted.release else '' }}
      {{ duckboard_program }} release install "$1" {{ duckboard_flags }} \
        {{ '--allow-downgrade' if duckboard_allow_downgrade | bool else '' }} </dev/null
    json: true
