"""Waits on the control channel for the agent's source, and runs it."""

import os
import time

PORTS = "/sys/class/virtio-ports"
CHANNEL = "org.vbench.agent"
# Under Xen, a channel is a second console.
XEN_PORT = "/dev/hvc1"


def find_port() -> str:
    for _ in range(600):
        if os.path.exists("/sys/bus/xen/devices/console-1"):
            return XEN_PORT
        for port in os.listdir(PORTS):
            try:
                with open(f"{PORTS}/{port}/name") as name:
                    if name.read().strip() == CHANNEL:
                        return f"/dev/{port}"
            except FileNotFoundError:
                continue  # the name arrives a moment after the port
        time.sleep(0.05)
    raise SystemExit(f"vbench: no virtio-serial port named {CHANNEL}")


def receive(port: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = os.read(port, size - len(data))
        if not chunk:
            time.sleep(0.02)  # the host's end is not connected yet
        data += chunk
    return data


channel = os.open(find_port(), os.O_RDWR | os.O_NOCTTY)
if os.isatty(channel):
    import tty

    tty.setraw(channel)
    os.write(channel, b"\n")  # a console drops what comes before this
source = receive(channel, int(receive(channel, 10)))
exec(source, {"FDS": (channel, channel)})
