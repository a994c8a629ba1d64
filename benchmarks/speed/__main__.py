"""Run the races and print them as a Markdown table."""

import compileall
import importlib
import logging
import pkgutil
import subprocess
import sys
from pathlib import Path

import prognosa
from benchmarks import speed
from benchmarks.speed.race import run


def print_rows(name: str) -> None:
    logging.getLogger("prognosa").setLevel(logging.ERROR)
    for race in importlib.import_module(f"benchmarks.speed.{name}").races():
        timing = run(race)
        ratio = f"{timing.peer_seconds / timing.seconds:.2f}x" if race.peers else ""
        target = "" if race.target is None else f"{race.target:.3g}x"
        peer = f"{timing.peer}: {timing.peer_seconds:.3g} s" if race.peers else ""
        cells = [
            race.job,
            race.interface,
            f"{timing.seconds:.3g} s",
            peer,
            ratio,
            target,
            f"{timing.peak_mib:.0f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


def main(names: list[str]) -> None:
    if names[:1] == ["--rows"]:
        print_rows(names[1])
        return
    # pip compiles a package as it installs it, but not an editable one.
    compileall.compile_dir(Path(prognosa.__file__).parent, quiet=1)
    found = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    print("| Job | Interface | Prognosa | Quickest peer | Speed-up | Target | Added MiB |")
    print("|---" * 7 + "|", flush=True)
    for name in names or [name for name in found if name not in ("commands", "race", "__main__")]:
        # A process each, so that one module's threads and memory do not slow the next.
        subprocess.run([sys.executable, "-m", "benchmarks.speed", "--rows", name], check=True)


main(sys.argv[1:])
