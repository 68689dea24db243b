import asyncio

import loom


@loom.tool
def notify(name: str) -> str:
    if not name:
        raise loom.Failure.permanent("nameless", "there is nobody to notify")
    return f"Dear {name}"


@loom.flow
async def remind(name: str) -> str:
    await asyncio.sleep(7 * 86_400)
    return await loom.step(notify, name)
