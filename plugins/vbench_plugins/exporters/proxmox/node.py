"""A host's settings as a systemd service, and its kernel arguments for either boot loader."""

import re
import shlex
from collections.abc import Sequence

from vbench.api import Boot, ExportContext, Value
from vbench_plugins.exporters.host_settings import KERNEL_ARGUMENT, Change

PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
JOURNAL = "/run/vbench-host/journal.jsonl"
HEAD = rf"""#!/bin/sh
# Run this as root on the node. With the argument `undo`, it takes back all that it has done.
set -euf
values=/usr/local/sbin/vbench-host
unit=/etc/systemd/system/vbench-host.service
grub=/etc/default/grub.d/vbench.cfg
# A node with ZFS on UEFI boots through systemd-boot, which takes its arguments from this file.
cmdline=/etc/kernel/cmdline
kept=$cmdline.before-vbench
status=0

remove_service() {{
    [ -e $unit ] || return 0
    systemctl disable --now vbench-host || return 1
    # Stopping it has done this, unless a value was refused. Then the files stay, for another try.
    [ ! -e {JOURNAL} ] || $values stop || return 1
    rm -f $unit $values
    systemctl daemon-reload
}}

write_cmdline() {{
    printf '%s\n' "$1" >$cmdline.new
    mv $cmdline.new $cmdline
}}

remove_arguments() {{
    [ -e $grub ] || return 0
    if [ -e $cmdline ] && [ -e $kept ]; then
        line=" $(cat $cmdline) "
        for word in $(GRUB_CMDLINE_LINUX=; . $grub; echo "$GRUB_CMDLINE_LINUX"); do
            case " $(cat $kept) " in *" $word "*) continue ;; esac
            case $line in *" $word "*) line="${{line%" $word "*}} ${{line##*" $word "}}" ;; esac
        done
        line=${{line# }}
        write_cmdline "${{line% }}"
    fi
    rm -f $grub $kept
}}

update_boot_loader() {{
    if [ -e /etc/kernel/proxmox-boot-uuids ]; then proxmox-boot-tool refresh; else update-grub; fi
}}

case ${{1:-}} in
"") ;;
undo)
    remove_service || status=1
    remove_arguments
    update_boot_loader
    echo "If the node was booted with vbench's kernel arguments, reboot it."
    exit $status
    ;;
*) echo "Give no argument, or undo." >&2; exit 2 ;;
esac
"""
SERVICE = """
remove_service
install -D -m 755 "$(dirname "$0")/"{file} $values
cat >$unit <<'END'
[Unit]
Description=Host settings that vbench measured
Wants=network-online.target
After=network-online.target {daemons}
Before=pve-guests.service

[Service]
Type=oneshot
RemainAfterExit=yes
# A value that is refused is logged, and the others stay in force.
ExecStart=-/usr/local/sbin/vbench-host start
ExecStopPost=/usr/local/sbin/vbench-host stop

[Install]
WantedBy=multi-user.target
END
systemctl daemon-reload
systemctl enable --now vbench-host
$values verify || status=1
"""
ARGUMENTS = """
arguments='{arguments}'
remove_arguments
[ ! -e $cmdline ] || cp $cmdline $kept
mkdir -p /etc/default/grub.d
echo "GRUB_CMDLINE_LINUX=\\"\\$GRUB_CMDLINE_LINUX $arguments\\"" >$grub
if [ -e $cmdline ]; then
    line=$(cat $cmdline)
    for word in $arguments; do
        case " $line " in *" $word "*) ;; *) line="$line $word" ;; esac
    done
    write_cmdline "$line"
fi
update_boot_loader
echo "Reboot the node, for the kernel arguments $arguments."
"""


def _daemon(setting: Change) -> str | None:
    if isinstance(setting, Value) and setting.knob.kind == "daemon":
        return str(setting.knob.spec["name"])
    return None


def expresses(setting: Change) -> bool:
    if isinstance(setting, Boot):
        return bool(KERNEL_ARGUMENT.fullmatch(setting.argument))
    if name := _daemon(setting):
        return bool(PLAIN_NAME.fullmatch(name))
    return ExportContext.can_script(setting)


def scripts(host: str, settings: Sequence[Change]) -> dict[str, str]:
    files, text = {}, ""
    if not all(isinstance(setting, Boot) for setting in settings):
        values = f"{host}-values.py"
        files[values] = ExportContext.host_script(settings, JOURNAL)
        daemons = dict.fromkeys(f"{name}.service" for name in map(_daemon, settings) if name)
        text += SERVICE.format(file=shlex.quote(values), daemons=" ".join(daemons))
    if arguments := [setting.argument for setting in settings if isinstance(setting, Boot)]:
        text += ARGUMENTS.format(arguments=" ".join(arguments))
    if text:
        files[f"{host}-node.sh"] = f"{HEAD}{text}exit $status\n"
    return files
