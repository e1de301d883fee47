"""The command line: reading against arrays, start-up as a whole process, and memory on rasters."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import duration, header, in_new_process, installed, row, simulate, timed

import numpy as np

import probsurf
from probsurf.cli import main

COLUMNS = "--inputs a,b --successes y --trials m"


def quietly(command):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(command.split()) == 0


def write_csv(name, n):
    data = simulate(n)
    np.savetxt(name, np.column_stack(data), "%.7f,%.7f,%d,%d", header="a,b,y,m", comments="")
    return data


def reading():
    header("A million rows, start-up aside", "`probsurf fit`", "The same on arrays", "Ratio")
    data = write_csv("large.csv", 10**6)
    Path("european.csv").write_text(Path("large.csv").read_text().replace(",", ";").replace(".", ","))
    for name, kind in (
        ("calibrated", probsurf.CalibratedKernelProcess),
        ("process", probsurf.BetaKernelProcess),
    ):
        arrays = timed(lambda: kind().fit(*data), 4)[0]
        for file, label in ("large.csv", "CSV"), ("european.csv", "CSV with decimal commas"):
            seconds = timed(
                lambda: quietly(f"fit {file} {COLUMNS} --model {name} -o {name}.model"), 4, warm=False
            )[0]
            row(f"{name}, {label}", duration(seconds), duration(arrays), f"{seconds / arrays:.2f}")


def whole_processes():
    def seconds(arguments, **environment):
        command = [sys.executable, *arguments]
        run = lambda: subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)  # noqa: E731
        return duration(timed(run, 1e-9 if environment else 3, warm=not environment)[0])

    write_csv("small.csv", 200)
    header("A whole process, 200 rows", "Time", "First run, with nothing compiled")
    row("`import sklearn.base, numba`, as a baseline", seconds(["-c", "import sklearn.base, numba"]), "")
    commands = [
        f"fit small.csv {COLUMNS} --model {kind} -o m" for kind in ("partition", "process", "calibrated")
    ]
    commands += [
        "predict m small.csv",
        "average m small.csv",
        "suggest m small.csv",
        "summary m",
        "plot m -o p.png",
        "report m -o r.html",
    ]
    for command in ["--help", *commands, f"check small.csv {COLUMNS}"]:
        with tempfile.TemporaryDirectory() as cache:
            arguments = ["-m", "probsurf", *command.split()]
            name = " ".join(arguments[2:3] + arguments[-4:-2] * (arguments[2] == "fit"))
            row(f"`{name}`", seconds(arguments), seconds(arguments, NUMBA_CACHE_DIR=cache))


def time_command(folder, command):
    os.chdir(folder)
    return timed(lambda: quietly(command), 1e-9, warm=False)[0]


def large_outputs():
    import rasterio

    header("Large outputs", "Time", "Peak memory")
    cases = {
        "`--grid 2000` to CSV": "predict small.model --grid 2000 -o grid.csv",
        "A million points to CSV": "predict process.model large.csv -o out.csv",
    }
    quietly(f"fit small.csv {COLUMNS} --model process -o small.model")
    ramp = np.tile(np.linspace(0, 1, 500, dtype=np.float32), (500, 1))
    for name, values in ("a", ramp), ("b", ramp.T):
        with rasterio.open(
            f"{name}.tif", "w", "GTiff", 500, 500, 1, None, rasterio.Affine.scale(2), "float32"
        ) as raster:
            raster.write(values, 1)
    for model, label in [("small.model", "process"), ("m", "calibrated")]:
        cases[f"Rasters of 500 × 500, {label}"] = (
            f"predict {model} --raster a=a.tif --raster b=b.tif -o o.tif"
        )
    for label, command in cases.items():
        seconds, peak = in_new_process("command_line", f"time_command({str(Path.cwd())!r}, {command!r})")
        row(label, duration(seconds), f"{peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        reading()
        whole_processes()
        if installed("rasterio"):
            large_outputs()
