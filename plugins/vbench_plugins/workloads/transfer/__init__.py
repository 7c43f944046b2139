"""File copies from a server's memory into a client's."""

import json
from collections.abc import Sequence
from importlib import resources
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    THROUGHPUT,
    Command,
    Count,
    InputError,
    Job,
    JobContext,
    Measurement,
    Metric,
    Params,
    Size,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
    format_size,
)

COPIES = Metric("copies", "1/s", "higher", "sum")


class TransferParams(Params):
    tool: Literal["scp", "rsync", "plain"] = "scp"
    """scp, rsync over SSH, or a plain TCP copy with no encryption."""
    cipher: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9@.-]*$")] = "aes128-ctr"
    """OpenSSH's name for the cipher of scp and rsync."""
    streams: Annotated[Count, Field(ge=1, le=8)] = 1
    """Copies under way at a time."""
    size: Annotated[Size, Field(ge=1 << 20, multiple_of=1 << 20)] = 256 << 20
    """The file's size. The server holds it in memory, and the client twice for each stream."""


class Transfer(Workload[TransferParams]):
    """Copies a file again and again with scp, rsync or plain TCP, and checks every byte.

    The check takes some of the client's CPU. Every copy that ends after the warm-up counts in
    whole, so keep `size` small beside what a window moves. A host that serves the file gives its
    client no shell.
    """

    name = "transfer"
    params = TransferParams
    metrics = (THROUGHPUT, COPIES)

    def packages(self, params: TransferParams) -> Sequence[str]:
        return ["openssh-client", "openssh-server", "rsync"]

    def job(self, params: TransferParams, context: JobContext) -> Job:
        server = context.endpoint()
        # A guest's /dev/shm can have half of its memory.
        held = 2 * params.streams * params.size
        if context.guest and held > context.guest.memory * 0.4:
            message = f"{context.machine} can't hold {format_size(held)} of copies"
            raise InputError(message, "Use a smaller file, or more memory.", ("size",))
        window = {"warmup": context.warmup, "measure": context.measure}
        order = {**params.model_dump(), **window, "address": server.address, "port": server.port}
        order["on_host"] = context.server_on_host
        files = {
            "copier.py": resources.files(__name__)
            .joinpath("copier.py")
            .read_text(encoding="utf-8"),
            "order.json": json.dumps(order),
        }

        def part(name: str) -> Command:
            return Command(["python3", "-IS", "copier.py", name])

        return Job(
            part("copy"), files=files, diskless=True, server=part("serve"), setup=part("meet")
        )

    def parse(self, output: str, params: TransferParams | None) -> ToolResult:
        try:
            streams = json.loads(output)["streams"]
            if any(stream["verified"] != stream["bytes"] for stream in streams):
                raise ToolError("a copy differs from the original")
            bits = sum(8 * stream["bytes"] / stream["seconds"] for stream in streams)
            copies = sum(stream["copies"] / stream["seconds"] for stream in streams)
        except (ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError):
            raise ToolError(f"there is no result: {output.strip():.200}") from None
        return ToolResult([Measurement(THROUGHPUT, bits), Measurement(COPIES, copies)])

    def runs(self, output: str) -> Sequence[ToolRun]:
        return [ToolRun(output, {"streams": str(output.count('"verified"'))})]
