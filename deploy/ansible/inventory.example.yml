# Copy this, and name your robots. The first one that needs the update is the canary.
ducks:
  hosts:
    bench-duck.local:
    duck-1.local:
    duck-2.local:
  vars:
    ansible_user: microduck
    duckboard_trusted_keys:
      - "{{ inventory_dir }}/minisign.pub"
