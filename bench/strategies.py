"""Runs strategies.lua, which compares all-reduce with masters and workers. It has no peer."""

import tempfile
from pathlib import Path

from modes import BENCH, RunFailed, execute, launcher

NAME = "strategies"


def compare(dptlua: Path, repeats: int) -> bool:
    """Prints the report, and returns whether the run succeeded."""
    print(f"\n{NAME}: one master and two workers", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        script = [dptlua, BENCH / "strategies.lua", "--repeats", repeats, "--out", folder]
        try:
            print(execute([[*launcher(), "-np", 3, *script]])[0], flush=True)
        except (RunFailed, OSError) as error:
            print(f"It FAILED: {error}")
            return False
    return True
