from dataclasses import dataclass

import loom


@dataclass
class Person:
    name: str


@loom.flow
async def hello(person: Person) -> str:
    """Greets a person by name."""
    return await loom.step(greet, person)


@loom.tool
def greet(person: Person) -> str:
    """Composes a greeting."""
    return f"Hello, {person.name}!"
