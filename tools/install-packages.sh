#!/bin/sh
# Installs the system packages that vbench needs, with apt or dnf, and never removes one.
# On other systems it names what is missing.
set -eu
PATH=$PATH:/usr/sbin:/sbin

family=$(
    [ ! -r /etc/os-release ] || . /etc/os-release
    for name in ${ID:-} ${ID_LIKE:-}; do
        case $name in debian | ubuntu | fedora | rhel)
            echo "$name"
            break
            ;;
        esac
    done
)

case $(uname -m) in
x86_64) qemu="qemu-system-x86" ;;
aarch64) qemu="qemu-system-arm" ;;
ppc64le) qemu="qemu-system-ppc" ;;
*) qemu="qemu-system-misc" ;;
esac
# UEFI for guests, as a line of `needs`.
case $(uname -m) in
x86_64) uefi="ovmf edk2-ovmf sh" ;;
aarch64) uefi="qemu-efi-aarch64 edk2-aarch64 sh" ;;
*) uefi="" ;;
esac
perf="linux-perf"
[ "$family" != ubuntu ] || perf="linux-tools-generic"
# RHEL 9's own python3 is too old for vbench. 3.12 is in RHEL 9.4 and later, and is RHEL 10's own.
python=python3
[ "$family" != rhel ] || python=python3.12

# Each line has the package for apt, the package for dnf, and a program that shows that it is there.
needs="
$qemu                       qemu-kvm                    qemu-system-$(uname -m | sed s/ppc64le/ppc64/)
$uefi
qemu-utils                  qemu-img                    qemu-img
libvirt-daemon              libvirt-daemon              libvirtd
libvirt-daemon-driver-qemu  libvirt-daemon-driver-qemu  libvirtd
libvirt-clients             libvirt-client              virsh
libvirt-dev                 libvirt-devel               pkg-config
pkg-config                  pkgconfig                   pkg-config
gcc                         gcc                         cc
libc6-dev                   glibc-devel                 cc
python3-dev                 $python-devel               python3
python3-venv                $python                     python3
libxml2-utils               libxml2                     xmllint
apt                         apt                         apt-get
dpkg                        dpkg                        dpkg-deb
debian-archive-keyring      debian-keyring              apt-get
ca-certificates             ca-certificates             sh
e2fsprogs                   e2fsprogs                   mke2fs
util-linux                  util-linux                  unshare
mount                       util-linux                  mount
procps                      procps-ng                   ps
perl-base                   perl-interpreter            perl
iproute2                    iproute                     ip
ethtool                     ethtool                     ethtool
kmod                        kmod                        depmod
cpio                        cpio                        cpio
zstd                        zstd                        zstd
openssh-client              openssh-clients             ssh
git                         git                         git
"
# The guests' images are Debian's. Where apt knows no Debian mirror, vbench takes debootstrap's.
[ "$family" = debian ] || needs="$needs
debootstrap                 debootstrap                 debootstrap"
# `make test` checks the guard on fio's job files against fio itself.
[ "${1:-}" != test ] || needs="$needs
fio                         fio                         fio"
# `make test-full` also boots the images for servers, profiles QEMU, emulates guests of other
# architectures, and lays reports out in a browser.
[ "${1:-}" != full ] || needs="$needs
chromium                    chromium                    chromium
dnsmasq-base                dnsmasq                     dnsmasq
dosfstools                  dosfstools                  mkfs.vfat
fdisk                       util-linux                  sfdisk
mtools                      mtools                      mcopy
$perf                       perf                        perf
qemu-system-arm             qemu-system-aarch64         qemu-system-aarch64
qemu-system-misc            qemu-system-s390x           qemu-system-s390x"
# `make bench` runs vbench's peers.
[ "${1:-}" != bench ] || needs="$needs
busybox-static              busybox                     busybox
virtinst                    virt-install                virt-install
xorriso                     xorriso                     xorrisofs"

# Proxmox VE has its own QEMU and firmware, which conflict with Debian's, and needs no libvirt.
if command -v pveversion >/dev/null; then
    needs=$(echo "$needs" | grep -Ev '^(qemu-|ovmf|libvirt-(daemon|clients)|virtinst)')
fi
needs=$(echo "$needs" | grep .)

name_what_is_missing() {
    missing=$(echo "$needs" | while read -r package _ program; do
        command -v "$program" >/dev/null ||
            { [ "$program" = libvirtd ] && command -v virtqemud >/dev/null; } ||
            echo "  $program (in Debian: $package)"
    done)
    # pip builds libvirt-python against these.
    pkg-config --exists libvirt 2>/dev/null || missing="$missing
  libvirt's headers (in Debian: libvirt-dev)"
    [ -n "$missing" ] || return 0
    echo "This system has neither Debian's packages nor Fedora's, so nothing was installed." >&2
    printf 'Install these, and try again:\n%s\n' "$missing" >&2
    return 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "As root, run: $*" >&2
        return 1
    fi
}

install_with_apt() {
    missing=$(echo "$needs" | while read -r package _; do
        dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null |
            grep -qx installed || printf '%s ' "$package"
    done)
    [ -n "$missing" ] || return 0
    echo "Installing with apt: $missing"
    # An unrelated repository that is out of reach must not stop the installation.
    as_root apt-get update --quiet || true
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install --quiet --yes --no-remove --no-install-recommends $missing
}

install_with_dnf() {
    missing=$(echo "$needs" | while read -r _ package _; do
        rpm --query --quiet --whatprovides "$package" || echo "$package"
    done | sort -u | tr '\n' ' ')
    [ -n "$missing" ] || return 0
    echo "Installing with dnf: $missing"
    # shellcheck disable=SC2086
    as_root dnf install --assumeyes --setopt=install_weak_deps=False $missing && return 0
    # Which repositories a server trusts is for its owner to decide.
    [ "$family" != rhel ] || cat >&2 <<END
libvirt-devel is in the CodeReady Builder (CRB) repository, and apt, dpkg, debootstrap and
debian-keyring are in EPEL. Enable both, and try again.
END
    return 1
}

case $family in
debian | ubuntu) install_with_apt ;;
fedora | rhel) install_with_dnf ;;
*) name_what_is_missing ;;
esac
