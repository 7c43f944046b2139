import contextlib
import socket
import subprocess

import pytest

from tests.helpers import vbench, wait_until

pytestmark = pytest.mark.full


def test_the_appliance_boots_by_uefi_and_admits_its_owner(tmp_path):
    disk, key = tmp_path / "disk.raw", tmp_path / "key"
    subprocess.run(
        ["cp", "--sparse=always", vbench("image", "build", "host").stdout.strip(), disk], check=True
    )
    subprocess.run(["truncate", "--size=12G", disk], check=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    subprocess.run(["mcopy", "-i", f"{disk}@@1M", f"{key}.pub", "::authorized_keys"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    qemu = f"""qemu-system-x86_64 -nodefaults -machine q35 -accel tcg -m 1536 -display none
        -bios /usr/share/ovmf/OVMF.fd -serial file:{tmp_path}/console -drive file={disk},format=raw,if=virtio
        -nic user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"""
    ssh = f"""ssh -F none -p {port} -i {key} -o BatchMode=yes -o ConnectTimeout=30 -o StrictHostKeyChecking=accept-new
        -o UserKnownHostsFile={tmp_path}/known_hosts root@127.0.0.1"""

    def inside(command):
        return subprocess.run([*ssh.split(), command], capture_output=True, text=True).stdout

    with subprocess.Popen(qemu.split()) as machine, contextlib.ExitStack() as stack:
        stack.callback(machine.kill)
        wait_until(lambda: inside("echo up"), 600)
        assert "mitigations-off" in inside("vbench plan proxmox-qd1")
        # It reaches no mirror, and holds the images, with their trees.
        held = inside("vbench image build database-regression; vbench image build smc-lo").split()
        assert len(held) == 2 and all(path.startswith("/usr/lib/vbench/images/") for path in held)
        assert "fio" in inside(f"ls {held[0]}/tree/usr/bin")
        assert inside("python3 -c 'import ruptures; print(1)'") == "1\n"
        early = inside("grep -ao 'microcode/[A-Za-z]*.bin' /efi/EFI/Linux/*.efi")
        assert "GenuineIntel" in early and "AuthenticAMD" in early
        assert "ice.pkg" in inside("ls /usr/lib/firmware/intel/ice/ddp")
        binding = "python3 -c 'import libvirt; print(libvirt.open().getURI())'"
        assert inside(binding).strip() == "qemu:///system"
        assert inside("virsh uri").strip() == "qemu:///system"
        assert int(inside("df --output=size -BG / | tail -1").strip()[:-1]) > 10
        # No password, and host keys that are younger than this boot.
        assert inside("cut -d: -f2 /etc/shadow | grep -vc '^[!*]'").strip() == "0"
        age, uptime = inside(
            "echo $(($(date +%s) - $(stat -c %Y /etc/ssh/ssh_host_ed25519_key))); cat /proc/uptime"
        ).split()[:2]
        assert int(age) <= float(uptime)
        assert inside("cat /root/.ssh/authorized_keys") == key.with_suffix(".pub").read_text()
