import loom


@loom.tool
def echo(item: dict[str, int]) -> dict[str, int]:
    return item


@loom.flow
async def serial(steps: int) -> list[dict[str, int]]:
    return [await loom.step(echo, {"i": i}) for i in range(steps)]
