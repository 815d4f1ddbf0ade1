#!/usr/bin/env bash
# Carry out the Dockerfile's steps without Docker, in a fresh Debian root, and run the demo there as a pod would.
#   sudo bash deploy/try_dockerfile.sh [ARG=VALUE ...]      Needs debootstrap, 2 GB of disk and a few minutes.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
user=0:0 folder=/ given=("$@") arguments=() mounts=true
variables=(PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8)

inside() {  # its mounts end with the command
    unshare --mount sh -c "mount -t proc none '$root/proc' && mount -t tmpfs none '$root/dev/shm' && $mounts"' && exec "$@"' \
        sh chroot --userspec="$user" "$root" env -i --chdir="$folder" "${variables[@]}" "$@"
}

while read -r step rest <&3; do
    echo "== [$SECONDS s] $step $rest"
    case $step in
    FROM)  # Debian 12's Python 3.11 stands in for the base image's
        [[ $rest == python:3.11-slim ]]
        debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$root" >/dev/null
        cp /etc/hosts "$root/etc/"
        cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"  # a site may have its own authority
        arguments+=(PIP_CERT=/etc/ssl/certs/ca-certificates.crt PIP_QUIET=1)
        inside python3 -m venv /usr/local ;;
    ARG) arguments+=("$rest") ;;
    COPY)
        read -ra paths <<<"$rest"
        mkdir -p "$root${paths[-1]%/*}"
        cp -r "${paths[@]:0:${#paths[@]}-1}" "$root${paths[-1]}"
        find "$root${paths[-1]}" -name __pycache__ -prune -exec rm -r {} + ;;
    RUN) inside env "${arguments[@]}" "${given[@]}" sh -c "$rest" ;;
    ENV) variables+=("$rest") ;;
    USER) user=$rest ;;
    WORKDIR) folder=$rest ;;
    CMD) inside python -c 'import json, subprocess, sys; subprocess.run(json.loads(sys.argv[1]), check=True)' "$rest" ;;
    *) echo "no stand-in for $step" >&2; exit 1 ;;
    esac
done 3< <(sed -e :a -e '/\\$/{N;s/\\\n//;ba}' -e '/^#/d;/^$/d' deploy/Dockerfile)

echo "== [$SECONDS s] the demo, with a read-only root, in $(du -sh "$root" | cut -f1)"
mkdir "$root/scratch"
mounts="mount --rbind '$root' '$root' && mount -o remount,bind,ro '$root' && mount -t tmpfs none '$root/scratch'"
folder=/scratch
inside HOME=/scratch TMPDIR=/scratch NUMBA_CACHE_DIR=/scratch/numba cdk-dask --quiet demo --workers 2
echo "== [$SECONDS s] passed"
