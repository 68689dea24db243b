"""Where source files are inside the component, and their lines for tracebacks."""

import linecache

# componentize-py mounts folders by number, in the order in which `loom build` passes them. It also links
# each native extension under its path there. The file system in memory keeps those paths.
STDLIB = "/python/"
SDK = "/0/"
PROJECT = "/1/"
PACKAGES = "/2/"
TIME_ZONES = "/3/"
TOOLCHAIN_CACHE = "/4/"


def lines(path: str) -> list[str]:
    return linecache.getlines(path)
