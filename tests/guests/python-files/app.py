"""Flows and tools that use the files in the component, the temporary folder and granted folders."""

import os
import shutil
import tempfile
import zoneinfo
from datetime import datetime
from pathlib import Path

import loom
import operations

prices = (Path(__file__).parent / "shop/prices.csv").read_text()
print(prices)
Path("/tmp/from-build").write_text("built")


@loom.tool
def echo(text):
    return text


@loom.tool
def operate():
    return operations.results()


@loom.tool
def use_folders():
    print("the tool prints")
    left_behind = sorted(os.listdir("/tmp"))
    Path("/tmp/report").write_text(Path("/tmp/inbox/mail.txt").read_text())
    shutil.move("/tmp/report", "/out/report.txt")
    Path("/tmp/left").touch()
    return [left_behind, Path("out/report.txt").read_text(), sorted(os.environ)]


@loom.tool
def fill():
    with tempfile.TemporaryFile() as file:
        for _ in range(200):
            file.write(bytes(1 << 20))


@loom.flow
async def main():
    name = tempfile.mkdtemp()
    await loom.step("echo", name)
    paris = zoneinfo.ZoneInfo("Europe/Paris")
    try:
        await loom.step(fill, retry=loom.Retry(1))
    except loom.Failure as failure:
        filled = failure.message
    return {
        "files": sorted(str(path) for path in Path().rglob("*") if path.is_file()),
        "withheld": ["api_key.txt" in os.listdir(), operations.error_of(open, "api_key.txt")],
        "in_flow": operations.results(),
        "in_tool": await loom.step(operate),
        "folders": [await loom.step(use_folders) for _ in range(2)],
        "read_only": operations.error_of(open, "shop/prices.csv", "w"),
        "zones": [datetime(2030, month, 1, tzinfo=paris).isoformat() for month in (1, 7)],
        # Some readers use only a zone file's version 1 data. This field counts the transitions in it.
        "has_version_1": Path("/usr/share/zoneinfo/Europe/Paris").read_bytes()[32:36] != bytes(4),
        "filled": filled,
    }
