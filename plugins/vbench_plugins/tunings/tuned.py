"""A tuned profile. tuned undoes its own work, so it goes on first and comes off last."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from vbench.api import (
    HostFacts,
    Knob,
    Observation,
    Op,
    Params,
    Resource,
    Setting,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
)
from vbench_plugins.tunings import tuned_profiles

STATE = ("/etc/tuned/active_profile", "/etc/tuned/profile_mode")
ACTIVE = Knob.command(["sh", "-c", "tuned-adm active || :"], r"^Current active profile: (.*)|\Z")
SERVICE = Knob.command(["sh", "-c", "systemctl is-active tuned || :"])
# tuned lays this profile over whichever is active.
POST_LOADED = Knob.file("/etc/tuned/post_loaded_profile")
# Where tuned notes the kernel arguments that it has given to the boot loader.
ARGUMENTS = Knob.text("/etc/tuned/bootcmdline")


class TunedParams(Params):
    profile: Annotated[str, Field(pattern=r"^\w[\w.-]*( \w[\w.-]*)*$")]
    """The profile's name, such as "virtual-host"."""


class Tuned(Tuning[TunedParams]):
    """Switches a host to a tuned profile, and starts tuned for the trial if it isn't running.

    tuned may never edit the boot loader. So vbench neither enters nor leaves a profile that has or
    includes a `[bootloader]` section, such as `network-latency`. Include it in a profile of your
    own that has `enabled=false` there, and give its arguments to `kernel-args`. Or make it active
    yourself and reboot, and vbench only proves it.
    """

    name = "tuned"
    params = TunedParams

    def apply(self, trial: TrialSpec, params: TunedParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            trial = trial.with_settings(
                *_settings(params.profile, host, context.facts[host]),
                Observation("tuned's active profile", host, ACTIVE, params.profile),
            )
        return trial


def _settings(profile: str, host: str, facts: HostFacts) -> list[Setting]:
    probes = {path: facts.probe(Knob.file(path), None) for path in STATE}
    if any(probe.error for probe in probes.values()):
        raise Unavailable(f"tuned is not installed on {host}", "apt-get install tuned")
    for name in profile.split():
        if tuned_profiles.find(name, facts) == {}:
            raise Unavailable(f"{host} has no tuned profile `{name}`", "See `tuned-adm list`.")
    state = {path: probe.value or "" for path, probe in probes.items()}
    is_running, before = facts.probe(SERVICE, None).value == "active", state[STATE[0]]
    post_loaded = facts.probe(POST_LOADED, None).value or ""
    wanted, present = (
        tuned_profiles.boot_loader_section(f"{names} {post_loaded}", facts)
        for names in (profile, before)
    )
    if wanted and is_running and before == profile:
        return list(_booted_with(profile, host, facts))
    if wanted:
        raise Unavailable(
            f"the tuned profile {profile} would edit the boot loader of {host}, through {wanted}",
            "Use a profile that includes it and has `enabled=false` under [bootloader], and give"
            " its arguments to `kernel-args`. Or make it active yourself, and reboot.",
        )
    if present:
        raise Unavailable(
            f"leaving the tuned profile {before} would edit the boot loader of {host},"
            f" through {present}",
            "Switch to a profile without a [bootloader] section yourself, and reboot.",
        )
    return [_switch(profile, host, is_running, state)]


def _booted_with(profile: str, host: str, facts: HostFacts) -> Iterator[Observation]:
    """A profile's kernel arguments are in force only once the host has rebooted with it."""
    text = facts.probe(ARGUMENTS, None).value or ""
    noted = re.search(r'^TUNED_BOOT_CMDLINE="?([^"\n]*)', text, re.MULTILINE)
    if not noted:
        return
    for word in noted[1].split():
        knob = Knob.kernel_argument(word)
        if facts.probe(knob, None).value == "absent":
            message = f"the tuned profile {profile} needs {word}, and {host} was booted without it"
            raise Unavailable(message, "Reboot it.")
        yield Observation(f"kernel argument {word}", host, knob, "present")


def _switch(profile: str, host: str, is_running: bool, state: dict[str, str]) -> Resource:
    before = state[STATE[0]].split()
    create = [Op.run("tuned-adm", "profile", *profile.split())]
    if is_running:
        remove = [Op.run("tuned-adm", "profile", *before) if before else Op.run("tuned-adm", "off")]
    else:
        create.insert(0, Op.run("systemctl", "start", "tuned"))
        remove = [Op.run("tuned-adm", "off", accept=(0, 1)), Op.run("systemctl", "stop", "tuned")]
    remove += [Op.write(path, f"{text}\n" if text else "") for path, text in state.items()]
    # Durable, as tuned would bring the profile back after a reboot.
    name = f"the tuned profile {profile}"
    return Resource(name, host, None, create, remove, durable=True, first=True)
