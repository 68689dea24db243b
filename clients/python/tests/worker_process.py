"""A worker for test_crashes.py.

Its input is a folder. It notes each attempt there, and waits for the file `go`.
"""

from pathlib import Path

from loom_client import Worker, current_task

worker = Worker("media", concurrency=1)


@worker.tool("render")
def render(folder: str) -> int:
    task = current_task()
    first_page = task.progress or 0
    task.report_progress(first_page + 1)
    Path(folder, f"attempt-{task.number}").touch()
    while not Path(folder, "go").exists():
        task.sleep(0.01)
    return first_page


worker.run()
