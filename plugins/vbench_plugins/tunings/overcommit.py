"""A budget of memory that guests must share, and swap for what doesn't fit into it."""

import re
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Exists,
    Fraction,
    GuestSpec,
    HostFacts,
    InputError,
    Knob,
    Observation,
    Op,
    Params,
    Resource,
    Setting,
    Size,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    format_size,
    grouped,
)
from vbench_plugins.hypervisors.libvirt.budget import BudgetGroup

MEBIBYTE = 1 << 20
LEAST_BUDGET = 128 * MEBIBYTE
ZSWAP = "/sys/module/zswap/parameters"
# By the magic numbers that `stat` prints: ext4, XFS and Btrfs.
BTRFS = "9123683e"
SWAP_FILESYSTEMS = ("ef53", "58465342", BTRFS)
# What a swap file leaves free for the host, and for the run's other files.
SPARE = 1 << 30
HIGHEST_PRIORITY = "32767"
SWAP_TIMEOUT = 1800.0


class BudgetParams(Params):
    size: Annotated[Size, Field(ge=LEAST_BUDGET)] | None = None
    """The memory that the guests of each host may use together, with QEMU's own."""
    share: Annotated[Fraction, Field(gt=0, le=10)] | None = None
    """In place of `size`: that share of the sum of their memory, such as "50%"."""


class MemoryBudget(Tuning[BudgetParams]):
    """Confines guests to less memory than they have together. They get no swap without `swap`."""

    name = "memory-budget"
    params = BudgetParams

    def apply(self, trial: TrialSpec, params: BudgetParams, context: TuningContext) -> TrialSpec:
        if (params.size is None) == (params.share is None):
            raise InputError("give either `size` or `share`", 'For example, share = "50%".')
        for host, guests in grouped(context.guest_specs(trial), lambda guest: guest.host).items():
            _refuse_obstacles(host, guests, trial)
            size = params.size or int((params.share or 0) * sum(one.memory for one in guests))
            size -= size % MEBIBYTE
            if size < LEAST_BUDGET:
                message = f"that is {format_size(size)}, in which no guest can run"
                raise InputError(message, "Give a larger one.", ("share",))
            knob, wanted = Knob.hypervisor("memory.budget"), f"{size >> 20} MiB"
            trial = trial.with_guests(*(guest.with_ram(budget=size) for guest in guests))
            trial = trial.with_settings(
                BudgetGroup.on(host, context.facts[host]).resource(size),
                *(Observation("memory budget", guest.name, knob, wanted) for guest in guests),
            )
        return trial


def _refuse_obstacles(host: str, guests: list[GuestSpec], trial: TrialSpec) -> None:
    if any(guest.ram.budget for guest in trial.guests.values() if guest.host == host):
        raise InputError(f"the guests of {host} have a budget already", "Give a host only one.")
    if moving := {one.name for one in trial.arrivals()} & {one.name for one in guests}:
        raise InputError(f"{min(moving)} changes host, and a budget can't go with it")


class SwapParams(Params):
    size: Annotated[Size, Field(ge=16 * MEBIBYTE)] | None = None
    """The most that the guests of each host may have in swap. By default, the sum of their
    memory."""
    dir: Annotated[str, Field(pattern=r"^/[\w./@+-]*$")] = "/var/tmp"
    """The directory of the swap file that vbench makes, on ext4, XFS or Btrfs."""
    existing: bool = False
    """Uses the swap that the host has already, such as a partition, and makes no file."""
    zswap: bool = False
    """Pages are first compressed into memory, which counts towards the budget. False turns the
    host's zswap off."""
    compressor: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    """For `zswap`, such as `zstd` or `lz4`. By default, the host's."""


class Swap(Tuning[SwapParams]):
    """Lets the guests in a `memory-budget` be swapped out, with or without zswap."""

    name = "swap"
    params = SwapParams
    order = 55

    def apply(self, trial: TrialSpec, params: SwapParams, context: TuningContext) -> TrialSpec:
        if params.compressor and not params.zswap:
            raise InputError("only zswap compresses", "Set `zswap = true`.", ("compressor",))
        confined = [g for g in trial.guests.values() if g.ram.budget and g.host in context.hosts]
        if not confined:
            hint = "Add the tuning `memory-budget`."
            raise Unavailable("without a budget, nothing makes the host swap its guests out", hint)
        for host, guests in grouped(confined, lambda guest: guest.host).items():
            size = params.size or sum(guest.memory for guest in guests)
            size -= size % MEBIBYTE
            facts = context.facts[host]
            trial = trial.with_settings(
                *_zswap(host, params, facts), *_swap(host, size, params, facts)
            )
        return trial


def _zswap(host: str, params: SwapParams, facts: HostFacts) -> list[Setting]:
    """A host may have it on by default, and plain swap would then not be plain."""
    switch = Knob.file(f"{ZSWAP}/enabled")
    if not params.zswap:
        has_zswap = facts.probe(switch, None).value
        return [Value("zswap", host, switch, "N", auxiliary=True)] if has_zswap else []
    accounting = facts.probe(Knob.file("/sys/fs/cgroup/*/memory.zswap.max"), None)
    if accounting.known and not accounting.value:
        raise Unavailable(
            f"{host} has no zswap that counts towards a budget", "It takes Linux 5.19."
        )
    settings: list[Setting] = [Value("zswap", host, switch, "Y")]
    if params.compressor:
        knob = Knob.file(f"{ZSWAP}/compressor")
        settings.append(Value("zswap's compressor", host, knob, params.compressor))
    return settings


def _swap(host: str, size: int, params: SwapParams, facts: HostFacts) -> list[Setting]:
    group, settings = BudgetGroup.on(host, facts), []
    if params.existing:
        _check_own_swap(host, size, facts)
    else:
        settings = _swap_file(host, size, params.dir, facts)
    allow, forbid = [group.allow_swap(size)], [Op.run("true")]
    limit = Knob.file(f"{group.folder}/memory.swap.max")
    return [
        *settings,
        # The allowance goes with the budget's group.
        Resource(f"{format_size(size)} of swap for the guests", host, None, allow, forbid),
        Observation("the guests' swap", host, limit, str(size)),
    ]


def _check_own_swap(host: str, size: int, facts: HostFacts) -> None:
    listing = facts.probe(Knob.text("/proc/swaps"), None)
    areas = re.findall(r"^(/\S+)\s+\w+\s+(\d+)\s+(\d+)", listing.value or "", re.MULTILINE)
    if any(path.startswith("/dev/zram") for path, _, _ in areas):
        message = f"{host} swaps into zram, which would take its memory beyond the budget"
        raise Unavailable(message, "Remove `existing`. To compress pages, set `zswap = true`.")
    free = sum(int(total) - int(used) for _, total, used in areas) << 10
    if listing.known and free < size:
        message = f"{host} has {format_size(free)} of swap free, and not {format_size(size)}"
        raise Unavailable(message, "Give a smaller `size`, or remove `existing`.")


def _swap_file(host: str, size: int, folder: str, facts: HostFacts) -> list[Setting]:
    look = 'cd "$0" && stat -f -c "%t %S %a %T" . && pwd -P'
    probe = facts.probe(Knob.command(["sh", "-c", look, folder], r"(?s)(.+)"), None)
    found = re.fullmatch(r"(\w+) (\d+) (\d+) (.+)\n(\S+)", probe.value or "")
    if probe.known and not found:
        raise Unavailable(f"{host} has no directory {folder}", "Give another `dir`.")
    magic = ""
    if found:
        magic, block, blocks, kind, folder = found.groups()
        if magic not in SWAP_FILESYSTEMS:
            hint = "Give a `dir` on ext4, XFS or Btrfs, or set `existing = true`."
            raise Unavailable(f"{folder} on {host} is on {kind}, which takes no swap file", hint)
        if (free := int(block) * int(blocks)) < size + SPARE:
            message = (
                f"a swap file of {format_size(size)} would leave under {format_size(SPARE)} in"
                f" {folder} on {host}, which has {format_size(free)} free"
            )
            raise Unavailable(message, "Give a smaller `size`, or another `dir`.")
    path = f"{folder.rstrip('/')}/vbench-swap-{host}"
    # /var/tmp is open to all, so this must fail if someone has put a link there.
    create = [Op.mkdir(path, 0o700)]
    create += [Op.run("chattr", "+C", path)] if magic == BTRFS else []
    file = f"{path}/swap"
    create += [Op.run("fallocate", "-l", str(size), file), Op.run("chmod", "600", file)]
    turn_on = [Op.run("mkswap", file), Op.run("swapon", "--priority", HIGHEST_PRIORITY, file)]
    turn_off = [Op.run("swapoff", file, timeout=SWAP_TIMEOUT)]
    is_on = Exists.listed(file, "cat", "/proc/swaps")
    return [
        Resource(path, host, Exists.path(path), create, [Op.remove(path)], durable=True),
        Resource(f"swap in {folder}", host, is_on, turn_on, turn_off),
    ]
