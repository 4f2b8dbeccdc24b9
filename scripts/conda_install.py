"""Install conda-forge packages into a folder, atomically."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.exceptions import GatewayError, InstallerError, SolverError


async def install_packages(specs: list[str], staging: Path, prefix: Path) -> None:
    """Build the environment under `staging`, on the file system of `prefix`, then move it there."""
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=staging / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    environment = staging / "environment"
    await install(
        records,
        environment,
        cache_dir=staging / "packages",
        alternative_target_prefix=prefix,
        show_progress=sys.stderr.isatty(),
    )
    try:
        environment.rename(prefix)
    except OSError:
        # Another run may have finished first, with the same result.
        if not prefix.is_dir():
            raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--staging", type=Path, required=True)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    try:
        asyncio.run(install_packages(arguments.specs, arguments.staging, arguments.prefix))
    except (GatewayError, InstallerError, SolverError, OSError) as error:
        print(f"cannot install {', '.join(arguments.specs)} from conda-forge: {error}", file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Rattler's threads cannot be joined, and abort the process if they wake during Python's shutdown, so it is skipped.
    os._exit(main())
