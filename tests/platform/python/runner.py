"""The flow and the tools that run the cases in Loom."""

import loom

from suite import finish, is_async, run_sync


@loom.tool
def in_tool(job: dict):
    return run_sync(job["name"], job["mock"])


@loom.tool
async def in_async_tool(job: dict):
    return await finish(run_sync(job["name"], job["mock"]))


@loom.flow
async def run_cases(plan: dict):
    outcomes = {"tool": {}, "flow": {}}
    for name in plan["toolCases"]:
        tool = in_async_tool if is_async(name) else in_tool
        try:
            outcomes["tool"][name] = await tool.step({"name": name, "mock": plan["mock"]})
        except loom.Failure as failure:
            outcomes["tool"][name] = {"error": str(failure)}
    for name in plan["flowCases"]:
        outcomes["flow"][name] = await finish(run_sync(name, plan["mock"]))
    return outcomes
