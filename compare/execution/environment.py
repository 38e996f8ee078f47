"""The machine and the libraries behind a result."""

import platform
import re
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

# Each with the name under which it is imported.
LIBRARIES = {"scikit-learn": "sklearn"} | {
    name: name for name in ("numpy", "scipy", "pandas", "jax", "numpyro")
}


@cache
def processor() -> str:
    """The name of this machine's processor."""
    if sys.platform == "darwin":  # where `platform` says only "arm" or "i386"
        return subprocess.check_output(
            ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True
        ).strip()
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    found = re.search(r"^model name\s*:\s*(.+)$", text, re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("klrisk", *LIBRARIES)}
