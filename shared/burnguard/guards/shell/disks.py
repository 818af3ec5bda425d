"""Programs that format, partition or erase a device. Writing to one like a file is judged with other writes."""

import re

from burnguard.guards import files
from burnguard.guards.placeholders import UNKNOWN, UNSET
from burnguard.guards.shell.walker import ProgramCall, Programs

# For each program, the arguments with which it destroys a device that it is given. An empty pattern matches any.
_WITH_DEVICE = {
    **dict.fromkeys(
        "mkfs mke2fs mkswap mkdosfs mkntfs newfs blkdiscard pvcreate pvremove nwipe scrub wipe".split(), ""
    ),
    **dict.fromkeys("fdisk sfdisk gdisk cfdisk".split(), r"^(?!.* (?:-[ldsJV]\w*|--(?:list|dump|json|verify)\S*) )"),
    "wipefs": r"^(?!.* (?:-\w*n\w*|--no-act) ).* (?:-\w*[ao]\w*|--all|--offset\S*) ",
    "sgdisk": r" (?:-[a-zA-Z]*[Zzodn]\S*|--(?:zap|clear|delete|new)\S*) ",
    "parted": r" (?:mklabel|mktable|mkpart|rm|resizepart) ",
    "cryptsetup": r" (?:luksFormat|luksErase|erase) ",
    "nvme": r" (?:format|sanitize|write-zeroes|delete-ns) ",
    "hdparm": r" --(?:security-erase|trim-sector|sanitize)",
    "badblocks": r" -\w*w",
    "mdadm": r" (?:--zero-superblock|--create|-C) ",
    "ddrescue": r" [^-]\S* (?:-\S+ )*/dev/",
}
# These programs name a volume or a pool, and need no device path.
_BY_NAME = {
    "diskutil": r"(?i) (?:erase\w+|zeroDisk|randomDisk|secureErase|partitionDisk|reformat|delete(?:Container|Volume)) ",
    "zpool": r"^ (?:destroy|labelclear) ",
    "zfs": r"^ destroy (?!.*@)",
    "lvremove": r" [^-]",
    "vgremove": r" [^-]",
}


def _device_tool(call: ProgramCall) -> str:
    name = re.split(r"[._]", call.name)[0]
    line = f" {' '.join(call.args)[:1000]} "
    has_device = call.args[-1:] in ([UNSET], [UNKNOWN]) or any(
        files.is_disk(call.review.workspace.real(call.path(arg))) for arg in call.args
    )
    if (has_device or name in _BY_NAME) and re.search((_WITH_DEVICE | _BY_NAME).get(name, ""), line):
        call.flag("disk.wipe")
    return UNKNOWN


PROGRAMS: Programs = {" ".join([*_WITH_DEVICE, *_BY_NAME]): _device_tool}
