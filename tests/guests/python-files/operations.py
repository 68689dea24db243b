"""File operations that must give the same results in Loom as in CPython. Run as a script, it prints them."""

import csv
import errno
import glob
import gzip
import importlib
import importlib.resources
import json
import os
import pkgutil
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).parent


def error_of(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return [type(error).__name__, errno.errorcode.get(error.errno)]
    except (TypeError, ValueError) as error:
        return type(error).__name__
    return "no error"


def reading():
    with open("shop/prices.csv", newline="") as file:
        yield list(csv.reader(file))
        yield [file.name, file.mode, file.seekable(), error_of(file.write, "x")]
    yield (HERE / "shop/prices.csv").stat().st_size
    yield glob.glob("**/*.csv", recursive=True)
    yield sorted(path.name for path in (HERE / "shop").glob("*.*"))
    yield importlib.resources.files("shop").joinpath("prices.csv").read_text()
    yield pkgutil.get_data("shop", "prices.csv").decode()
    yield [module.name for module in pkgutil.iter_modules([str(HERE / "shop")])]
    yield importlib.import_module("shop." + "PLUGIN".lower()).NAME
    for path in ("missing", "shop", "shop/prices.csv/x", "shop/prices.csv/", "", "a\0"):
        yield error_of(open, path)
    yield [error_of(open, "shop/prices.csv", mode) for mode in ("rw", "rbt", "q", 1)]


def writing(folder):
    note = folder / "note"
    note.write_text("one\n")
    with note.open("a+") as file:
        file.write("twö\n")
        file.seek(0)
        yield file.readlines()
    with note.open("r+b", buffering=0) as file:
        file.seek(12)
        file.write(b"!")
        file.seek(-6, os.SEEK_END)
        yield [list(file.read()), file.truncate(3), os.fstat(file.fileno()).st_size, file.mode]
    (folder / "a/b").mkdir(parents=True)
    shutil.copytree(HERE / "shop", folder / "a/b/shop", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.move(note, folder / "a")
    yield sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
    yield [error_of(os.mkdir, folder / "a"), error_of(os.rmdir, folder / "a"), error_of(os.remove, note)]
    yield [error_of(open, folder / "a/note", "x"), error_of(os.rename, folder / "a", folder / "a/b/c")]
    os.utime(folder / "a/note", (5, 1e9))
    yield (folder / "a/note").stat().st_mtime
    with zipfile.ZipFile(shutil.make_archive(str(folder / "z"), "zip", HERE / "shop")) as archive:
        yield archive.read("prices.csv").decode()
    with tarfile.open(folder / "t.tgz", "w:gz") as archive:
        archive.add(folder / "a/note", "note")
    with gzip.open(folder / "t.tgz") as file:
        yield b"one" in file.read()


def importing(folder):
    (folder / "written.py").write_text("VALUE = 7")
    sys.path.append(str(folder))
    yield importlib.import_module("written").VALUE
    os.chdir(folder)
    yield [Path.cwd().samefile(folder), Path("written.py").read_text()]
    os.chdir(HERE)


def temporary_files():
    with tempfile.NamedTemporaryFile("w+") as named:
        named.write("named")
        named.flush()
        yield Path(named.name).read_text()
    yield os.path.exists(named.name)
    for file in (tempfile.TemporaryFile(), tempfile.SpooledTemporaryFile(2)):  # noqa: SIM115
        with file:
            file.write(b"unnamed")
            file.seek(2)
            yield file.read().decode()
    descriptor, name = tempfile.mkstemp()
    os.write(descriptor, b"low")
    os.lseek(descriptor, 0, os.SEEK_SET)
    os.unlink(name)
    with os.fdopen(descriptor) as file:
        yield file.read()
    yield error_of(os.close, descriptor)


def results():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        found = [*reading(), *writing(folder), *importing(folder), *temporary_files()]
    return [*found, folder.exists()]


if __name__ == "__main__":
    print(json.dumps(results()))
