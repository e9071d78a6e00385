#!/usr/bin/env bash
# Usage: SCRATCH=FOLDER setup.sh    On Debian 12, it unpacks QEMU and a kernel there, and builds the guest's memory disk.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
kernel=${KERNEL:-6.1.0-59-amd64}
mkdir -p "${SCRATCH:?}"
cd "$SCRATCH"

if [ ! -d tools ]; then
    packages="qemu-system-x86 xfsprogs busybox-static cpio"
    missing=$(apt-get install -s --no-install-recommends $packages | awk '/^Inst/ { print $2 }')
    apt-get download "linux-image-$kernel-unsigned" $packages $missing
    for package in *.deb; do dpkg -x "$package" tools; done
    rm ./*.deb
fi

rm -rf root
mkdir -p root/{bin,modules,proc,sys,dev,mnt,tmp}
cp tools/bin/busybox root/bin
gcc -O2 -static -o root/bin/workload "$here/workload.c"
install "$here/guest-init.sh" root/init
if db_bench=$(command -v db_bench); then
    cp "$db_bench" root/bin
    ldd "$db_bench" | grep -o '/[^ ]*' | xargs cp -L --parents -t root
fi
for module in $(sed -n 's/^modules="\(.*\)"/\1/p' root/init); do
    cp "$(find tools/lib/modules -name "$module.ko")" root/modules
done
cp "tools/boot/vmlinuz-$kernel" vmlinuz
(cd root && find . | ../tools/bin/cpio -o -H newc --quiet) >initrd
