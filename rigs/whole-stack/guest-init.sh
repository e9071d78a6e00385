#!/bin/busybox sh
# The guest's first process. It measures the disk vda. The disk vdb brings the job in and the counters out, as a tar.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
modules="virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci virtio_blk crc16 crc32c_generic libcrc32c mbcache jbd2 ext4 xfs"
for module in $modules; do insmod "/modules/$module.ko"; done

snapshot() {
    cat /sys/block/vda/stat >"$1.disk"
    cat /proc/fs/jbd2/*/info >"$1.journal" 2>/dev/null
}

# Dropping the caches would leave the blocks that the journal still holds.
prepare_cold() {
    workload replay /job/preparation 1e9
    umount /mnt
    mount -t "$FILE_SYSTEM" -o "$OPTIONS" /dev/vda /mnt
}

mkdir /job
cd /job
tar xf /dev/vdb
. ./job
mount -t "$FILE_SYSTEM" -o "$OPTIONS" /dev/vda /mnt
$PREPARE >/dev/null
sync
snapshot start
$WORK >output 2>&1
echo $? >status
sync
snapshot end
tar cf /dev/vdb start.* end.* output status
sync
reboot -f
