#!/bin/sh
# Installs the unpacked bundle that holds this file. `sh install.sh --help` lists the options.
# Only what must be known before the bundle's own Python can run is checked here.
set -eu

refuse() {
    printf 'error: %s\n  expected: %s\n  found:    %s\n  blame:    the file\n  fix:      %s\n' "$@" >&2
    exit 1
}

bundle=$(CDPATH='' cd -P -- "$(dirname -- "$0")" && pwd)
[ -f "$bundle/bundle.json" ] || refuse "install.sh is not inside a bundle" \
    "bundle.json beside it" "no such file" "unpack a bundle with tar, and run the install.sh in it"

built_for=$(sed -n 's/.*"arch": *"\([a-z0-9]*\)".*/\1/p' "$bundle/bundle.json")
machine=$(uname -m)
case $machine in
    aarch64) machine=arm64 ;;
    x86_64) machine=amd64 ;;
esac
[ "$built_for" = "$machine" ] || refuse "this bundle is for another architecture" \
    "$machine" "$built_for" "use the bundle whose name ends in -$machine.tar.gz"

"$bundle/bin/python" -c '' || refuse "the bundle's Python does not start here" \
    "a whole bundle, on a file system that may hold programs" "the message above" \
    "unpack it again under /var/tmp; a FAT stick or a noexec mount cannot run it"

exec "$bundle/bin/duckboard" service install "$bundle" "$@"
