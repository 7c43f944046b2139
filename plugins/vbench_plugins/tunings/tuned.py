"""A tuned profile. tuned undoes its own work, so it goes on first and comes off last."""

from typing import Annotated

from pydantic import Field

from vbench.api import (
    Knob,
    Observation,
    Op,
    Params,
    Resource,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
)

STATE = ("/etc/tuned/active_profile", "/etc/tuned/profile_mode")
ACTIVE = Knob.command(["sh", "-c", "tuned-adm active || :"], r"(?<=^Current active profile: ).*|\Z")


class TunedParams(Params):
    profile: Annotated[str, Field(pattern=r"^\w[\w.-]*( \w[\w.-]*)*$")]
    """The profile's name, such as "virtual-host"."""


class Tuned(Tuning[TunedParams]):
    """Switches a host to a tuned profile, and starts tuned for the trial if it isn't running."""

    name = "tuned"
    params = TunedParams

    def apply(self, trial: TrialSpec, params: TunedParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            facts = context.facts[host]
            state = {path: facts.probe(Knob.file(path), None) for path in STATE}
            if any(probe.error for probe in state.values()):
                raise Unavailable(f"tuned is not installed on {host}", "apt-get install tuned")
            for name in params.profile.split():
                # tuned 2.23 moved the profiles.
                tops = (
                    f"{top}/tuned{sub}" for top in ("/etc", "/usr/lib") for sub in ("", "/profiles")
                )
                if facts.probe(
                    Knob.file(*(f"{top}/{name}/tuned.conf" for top in tops)), None
                ).error:
                    raise Unavailable(
                        f"{host} has no tuned profile `{name}`", "See `tuned-adm list`."
                    )
            service = Knob.command(["sh", "-c", "systemctl is-active tuned || :"])
            is_running, before = facts.probe(service, None).value == "active", state[STATE[0]].value
            create = [Op.run("tuned-adm", "profile", *params.profile.split())]
            back = ["profile", *before.split()] if is_running and before else ["off"]
            remove = [Op.run("tuned-adm", *back, accept=(0, 1) if not is_running else (0,))]
            if not is_running:
                create.insert(0, Op.run("systemctl", "start", "tuned"))
                remove.append(Op.run("systemctl", "stop", "tuned"))
            remove += [
                Op.write(path, f"{p.value}\n" if p.value else "") for path, p in state.items()
            ]
            # Durable, as tuned would bring the profile back after a reboot.
            name = f"the tuned profile {params.profile}"
            trial = trial.with_settings(
                Resource(name, host, None, create, remove, durable=True, first=True),
                Observation("tuned's active profile", host, ACTIVE, params.profile),
            )
        return trial
