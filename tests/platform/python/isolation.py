"""Calls start from one snapshot. These flows show what they share with each other and with the build."""

import copy
import os
import random
import tempfile
from pathlib import Path

import loom

UNSEEDED = random.Random()
SEEDED = random.Random(7)
COPIED = copy.deepcopy(SEEDED)
BUILD_PROCESS = os.getpid()
REPORTS = Path("/tmp/reports")

REPORTS.mkdir()
tempfile.TemporaryFile().close()


def draw():
    return {
        "fresh": [random.random(), UNSEEDED.random(), tempfile.mkdtemp()],
        "seeded": [SEEDED.random(), COPIED.random()],
        "isBuildProcess": os.getpid() == BUILD_PROCESS,
    }


@loom.tool
def draw_and_report():
    with (REPORTS / "report.txt").open("a") as file:
        file.write("line\n")
    return draw()


@loom.flow
async def draws():
    return [draw(), await loom.step(draw_and_report), await loom.step(draw_and_report)]
