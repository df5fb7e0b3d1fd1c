"""How much memory this process may still take."""

import math
from contextlib import suppress
from pathlib import Path

from sslspark.errors import InputError

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# For versions 2 and 1: the limit, the use, and the line of memory.stat with the cache that can be given back.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
}


def available_memory() -> float:
    """Bytes, under the machine's free memory, a container's limit and `ulimit`."""
    import psutil

    return max(0, min(psutil.virtual_memory().available, _cgroup_room(), rlimit_room()))


def rlimit_room() -> float:
    import psutil

    process, room = psutil.Process(), math.inf
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, getattr(used, "data", 0))):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room = min(room, limit - taken)
    return room


def refuse_beyond_memory(n_bytes: float, what: str) -> None:
    if n_bytes > (room := available_memory()):
        raise InputError(shortage(n_bytes, room, what))


def shortage(n_bytes: float, room: float, what: str) -> str:
    return f"{what} would take about {n_bytes / 1e6:,.0f} MB of memory, and {room / 1e6:,.0f} MB are available"


def _cgroup_room() -> float:
    room = math.inf
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in CGROUP_FILES:
            limit, use, cache = CGROUP_FILES[controller]
            own = Path(name.lstrip("/"))
            for group in (CGROUPS / controller / part for part in (own, *own.parents)):
                with suppress(OSError, ValueError):  # a group may be out of sight, or have the limit "max"
                    stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    used = int((group / use).read_text()) - int(stats.get(cache, 0))
                    room = min(room, int((group / limit).read_text()) - used)
    return room
