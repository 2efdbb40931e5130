# Copy this, and name your robots. The first one that needs the update is the canary.
# The factory's image has no .local names. docs/fleet.md says how to reach a robot over Wi-Fi.
ducks:
  hosts:
    bench-duck:
      ansible_host: 192.168.42.1 # the USB-C link in its head
    duck-1:
      ansible_host: 192.0.2.11 # what `duckctl ip` prints
    duck-2:
      ansible_host: 192.0.2.12
  vars:
    ansible_user: microduck
    duckboard_trusted_keys:
      - ~/.minisign/minisign.pub # from `duckboard release keygen`
