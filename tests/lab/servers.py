"""Emulated servers that boot the live image, and the volumes that they are given."""

import contextlib
import hashlib
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

from vbench.image.builder import TREE, program_of
from vbench.image.bundled import LAB
from vbench.image.cache import ImageCache
from vbench.testbed.lab.qemu import CPU

OVMF = Path("/usr/share/OVMF")


def sh(script, folder=None):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _qemu():
    """Debian 13's, as the lab has it. The machine's own may be too old for nested KVM."""
    with ImageCache() as cache:
        image = cache.obtain("lab", LAB, print).path
    usr = image / TREE / "usr"
    firmware = ["-L", f"{usr}/share/qemu", "-L", f"{usr}/share/seabios", "-L", "/usr/lib/ipxe/qemu"]
    modules = f"QEMU_MODULE_DIR={usr}/lib/x86_64-linux-gnu/qemu"
    return ["env", modules, *program_of(image, "qemu-system-x86_64"), *firmware]


def secure_boot(folder):
    """UEFI with Microsoft's keys enrolled."""
    variables = folder / "variables.fd"
    variables.write_bytes((OVMF / "OVMF_VARS_4M.ms.fd").read_bytes())
    return f"""-machine smm=on -global driver=cfi.pflash01,property=secure,value=on
        -drive if=pflash,format=raw,readonly=on,file={OVMF}/OVMF_CODE_4M.ms.fd
        -drive if=pflash,format=raw,file={variables}"""


def usb_disk(path, options=""):
    name = re.sub(r"\W", "", path.name)
    return (
        f"-drive if=none,id={name},format=raw,file={path} -device usb-storage,drive={name}{options}"
    )


def cd(path):
    return f"-drive if=none,id=cd,media=cdrom,file={path} -device ide-cd,drive=cd,bootindex=0"


class Server:
    """`text` is all that its serial console has printed."""

    def __init__(self, folder, options, enter=()):
        self._folder, self.text, self._seen = folder, "", 0
        machine = f"""-nodefaults -no-user-config -machine q35 -accel tcg -cpu {CPU} -smp 2 -m 8G
            -uuid 00000000-0000-0000-0000-000000000031 -device qemu-xhci -vga std -display none
            -serial stdio -monitor unix:{folder}/monitor,server=on,wait=off {options}"""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen([*enter, *_qemu(), *machine.split()], bufsize=0, **pipes)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut_power()

    def _read(self):
        with (self._folder / "console.log").open("ab", buffering=0) as log:
            while data := self.process.stdout.read(4096):
                log.write(data)
                self.text += data.decode(errors="replace").replace("\r", "")

    def expect(self, pattern, seconds=900):
        """Waits for it to be printed, after whatever was expected last."""
        deadline = time.monotonic() + seconds
        while True:
            is_on = self._reader.is_alive()
            if found := re.compile(pattern).search(self.text, self._seen):
                self._seen = found.end()
                return found
            assert is_on and time.monotonic() < deadline, f"no {pattern!r} in {self.text[-3000:]}"
            time.sleep(0.2)

    def type(self, line):
        self.process.stdin.write(line.encode() + b"\r")

    def shell(self, command):
        """Runs it from the menu's shell, and returns what it printed."""
        self.type("s")
        self.expect(r"root@\S+#")
        self.type(f"echo BE''GIN; {command}; echo E''ND; exit")
        printed = self.expect(r"(?s)BEGIN\n(.*?)END\n")[1]
        self.expect("Type a letter")
        return printed

    def screen(self):
        """The text on its screen, as the kernel has it."""
        return self.shell("cat /dev/vcs1")

    def monitor(self, command):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._folder / "monitor"))
            connection.sendall(command.encode() + b"\n")
            time.sleep(1)

    def await_power_off(self, seconds=300):
        assert self.process.wait(seconds) == 0, self.text[-3000:]
        self._reader.join()

    def cut_power(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.process.stdout.close()


class FatVolume:
    """A FAT filesystem in a file, at an offset in bytes."""

    def __init__(self, path, offset=0):
        self.path, self._place = path, f"{path}@@{offset}"

    @classmethod
    def made(cls, path):
        sh(f"mkfs.vfat -C -F 32 -n VBENCH {path} 524288")
        return cls(path)

    def put(self, name, content):
        argv = ["mcopy", "-o", "-i", self._place, "-", f"::{name}"]
        subprocess.run(argv, input=content, check=True)

    def results(self, folder):
        folder.mkdir()
        sh(f"mcopy -s -i {self._place} ::results {folder}")
        return folder / "results"
