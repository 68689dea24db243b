"""Files in the component: package data, metadata, time zones, data beside the source and temporary files."""

import importlib.metadata
import importlib.resources
import json
import os
import shutil
import tempfile
import zoneinfo
from datetime import UTC, datetime
from pathlib import Path

from suite import case


@case()
def time_zones(mock):
    moments = [datetime(2024, month, 1, 12, tzinfo=UTC) for month in (1, 7)]
    zones = ["Europe/London", "America/Sao_Paulo", "Australia/Lord_Howe"]
    return [moment.astimezone(zoneinfo.ZoneInfo(zone)).isoformat() for zone in zones for moment in moments]


@case()
def package_resources(mock):
    bundle = importlib.resources.files("certifi").joinpath("cacert.pem")
    return bundle.read_text("ascii").count("BEGIN CERTIFICATE")


@case()
def package_metadata(mock):
    extensions = importlib.metadata.entry_points(group="markdown.extensions")
    return [
        importlib.metadata.version("requests"),
        sorted(extensions.names),
        extensions["toc"].load().__name__,
    ]


@case()
def data_beside_the_source(mock):
    return json.loads(Path(__file__).with_name("greeting.json").read_text(encoding="utf-8"))


@case()
def home_folder(mock):
    Path("~/.settings").expanduser().write_text("saved")
    home = os.fsencode(Path.home())
    others = [os.path.expanduser(path) for path in ("a/~", "~no-such-user/a", "")]
    return [(Path.home() / ".settings").read_text(), os.path.expanduser(b"~/a") == home + b"/a", others]


@case()
def temporary_files(mock):
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("w+") as file:
        file.write("scratch")
        file.flush()
        shutil.copy(file.name, Path(folder, "copy.txt"))
        found = [[path.name, path.read_text()] for path in Path(folder).iterdir()]
    return [found, Path(folder).exists(), Path(file.name).exists()]
