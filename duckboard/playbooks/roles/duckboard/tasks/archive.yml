- name: Send and install {{ duckboard_next.title }}
  duckboard_shell:
    files:
      - "{{ duckboard_next.path }}"
      - "{{ duckboard_next.path }}.minisig"
    staging: "{{ duckboard_staging }}"
    script: |
      {{ duckboard_consent if duckboard_restarts else 'yes=' }}
      {{ duckboard_program }} release install "$1" $yes {{ duckboard_flags }} \
        {{ '--allow-downgrade' if duckboard_allow_downgrade | bool else '' }} </dev/null
    json: true
