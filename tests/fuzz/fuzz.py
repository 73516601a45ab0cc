"""Runs the fuzz targets. Without --seconds, replays their seeds and some seeded mutations."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import LARGEST, all_seeds

ENVIRONMENT = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=256:malloc_context_size=4",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
REPLAYED_MUTATIONS = 300


def write_seeds(folder, seeds):
    folder.mkdir()
    for index, seed in enumerate(seeds):
        (folder / str(index)).write_bytes(seed)


def run(program, target, seeds, seconds):
    """Returns whether the target found nothing."""
    home = program.parent / target
    for name in ("corpus", "findings"):
        (home / name).mkdir(parents=True, exist_ok=True)
    command = [program, f"--target={target}", f"-max_len={LARGEST}", f"-artifact_prefix={home}/findings/"]
    # Caches grow with most inputs, and each time libFuzzer would search the heap. The exit still does.
    command += ["-detect_leaks=0"]
    # That schedule is quadratic in the features of an input, and loading a model has tens of thousands.
    command += ["-entropic=0"]
    if seconds:
        command += [f"-max_total_time={seconds}", "-timeout=20", "-fork=1", "-ignore_crashes=1"]
        command += [home / "corpus"]
    else:
        command += ["-seed=1", f"-runs={len(seeds) + REPLAYED_MUTATIONS}", "-timeout=300", "-reload=0"]
    with tempfile.TemporaryDirectory() as folder, (home / "log").open("w") as log:
        write_seeds(Path(folder, "seeds"), seeds)
        environment = ENVIRONMENT | os.environ
        done = subprocess.run([*command, Path(folder, "seeds")], stdout=log, stderr=log, env=environment)
    lines = (home / "log").read_text(errors="replace").splitlines()
    findings = sorted((home / "findings").glob("[clto]*")) if seconds else []
    if done.returncode != 0 or findings:
        print(
            *lines[-80:],
            *findings,
            f"{target}: failed; to repeat: {program} --target={target} FILE",
            sep="\n",
        )
        return False
    print(f"{target}:", [line for line in lines if re.match(r"#\d", line)][-1], flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder of the preset `sanitize`")
    parser.add_argument("targets", nargs="*", help="by default, all")
    parser.add_argument("--seconds", type=int, help="how long to fuzz each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many targets run at once")
    args = parser.parse_args()

    seeds = all_seeds()
    if unknown := set(args.targets) - set(seeds):
        parser.error(f"no target is named {unknown.pop()}; there are {', '.join(seeds)}")
    program = args.build.resolve() / "tests" / "fuzz" / "fuzz"
    longest_first = sorted(args.targets or seeds, key=lambda name: -len(seeds[name]))
    with ThreadPoolExecutor(args.jobs) as pool:
        results = pool.map(lambda name: run(program, name, seeds[name], args.seconds), longest_first)
        return 0 if all(list(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
