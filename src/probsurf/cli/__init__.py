"""The command line. Commands import the library only when they run, so that help is instant."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from probsurf import __version__
from probsurf.cli import comparing, demo, dosing, fitting, predicting, viewing
from probsurf.cli.arguments import say

app = App(
    name="probsurf",
    version=__version__,
    help_format="markdown",
    default_parameter=Parameter(negative=()),
    help="""Estimate a probability that varies over space or other inputs, with its uncertainty.

```
probsurf fit villages.csv --inputs lon,lat --successes infected --trials examined -o villages.model
probsurf report villages.model -o report.html
```
""",
)
_COMMANDS: list[Any] = [
    fitting.fit, fitting.check, predicting.predict, predicting.average, predicting.suggest,
    comparing.coefficients, comparing.effect, comparing.contrast,
    dosing.crossing, dosing.escalate, dosing.simulate,
    viewing.summary, viewing.topology, viewing.plot, viewing.report, demo.demo,
]  # fmt: skip
for _order, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A failure is one message on standard error."""
    # A name that the output's encoding lacks must not fail a finished job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            command(*bound.args, **bound.kwargs)
    except CycloptsError as error:
        hint = " Write a list as a,b with no space, and repeat a flag that takes one value."
        say(f"Error: {error}{hint if isinstance(error, UnusedCliTokensError) else ''}")
        return 2
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    except Exception as error:
        if os.environ.get("PROBSURF_TRACEBACK"):
            raise
        say(f"Error: {_message(error)}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "there is not enough memory."
    if isinstance(error, ValueError | OSError | ImportError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error} (set PROBSURF_TRACEBACK=1 to see where)"
