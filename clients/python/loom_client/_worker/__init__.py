"""Runs tools in this process.

`worker` claims tasks, `attempt` runs one and keeps it alive, and `reporter` sends the results in batches.
`task` is what a tool's function sees. Only a plain function leaves the event loop, to run on a thread.
"""
