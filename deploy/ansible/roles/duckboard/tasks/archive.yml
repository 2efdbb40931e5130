- name: Send and install {{ duckboard_next.title }}
  duckboard_shell:
    files:
      - "{{ duckboard_next.path }}"
      - "{{ duckboard_next.path }}.minisig"
    staging: "{{ duckboard_staging }}"
    script: >-
      {{ duckboard_program }} release install "$1" {{ duckboard_flags }}
      {{ '--allow-downgrade' if duckboard_allow_downgrade | bool else '' }}
    json: true
