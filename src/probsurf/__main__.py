"""The ``probsurf`` program, and ``python -m probsurf``."""

import gc

from probsurf.cli import main


def run() -> int:
    """Run the command line as a whole process."""
    # The libraries' imports leave many objects that live to the end. Searching them for garbage, again and
    # again and once more at exit, would take a fifth of a short command's time.
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
