# Prints the state of a host, for comparing it before and after a run.
cat /proc/cmdline /sys/module/kvm/parameters/halt_poll_ns /sys/kernel/kexec_loaded
grep -r . /proc/sys/vm/swappiness /proc/sys/vm/dirty_ratio /sys/kernel/mm/ksm/run \
    /sys/kernel/mm/transparent_hugepage/enabled
grep . /sys/kernel/mm/ksm/pages_to_scan /sys/module/zswap/parameters/[ec]*
awk '{ print $1 }' /proc/swaps
find /sys/fs/cgroup /run/systemd /var/lib/libvirt/qemu /root/.cache -name '*vbench*' \
    ! -name '*vbench-first-boot.service' 2>/dev/null
ethtool -c data0
for irq in /sys/class/net/data0/device/msi_irqs/*; do
    cat "/proc/irq/${irq##*/}/smp_affinity_list" 2>/dev/null
done
ps -eo stat=,comm= | awk '$2 ~ /^(qemu|virsh|fio|python|irqbalance)/ && $1 !~ /Z/ { print $2, $1 ~ /T/ }'
awk '/vbench|loop/ { print $2 }' /proc/mounts
losetup --all
ip -brief link
ip -brief -4 address
grep -o '^nvmet\?_tcp' /proc/modules
ls -d /run/gate /dev/*vbench* /dev/nvme* /sys/kernel/config/nvmet/*/* /tmp/vbench* /var/tmp/vbench* \
    /var/lib/vbench/journal* /var/lib/vbench/boot.json /var/log/libvirt/qemu/vbench* \
    /run/libvirt/qemu/*.xml /etc/apparmor.d/libvirt/libvirt-* 2>/dev/null
# Images are kept on purpose.
ls /var/lib/libvirt/images /var/cache/vbench 2>/dev/null | grep vbench- | grep -vx 'vbench-image-[0-9a-f]*'
true
