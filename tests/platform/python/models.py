"""Flows and tools whose inputs, outputs and payloads are pydantic models."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal

import loom
import pydantic
from pydantic import BaseModel, Field


class Line(BaseModel, strict=True):
    sku: str = Field(alias="SKU")
    price: Decimal
    at: datetime
    count: int = Field(1, gt=0)

    @pydantic.field_validator("sku")
    @classmethod
    def normalize(cls, sku):
        if " " in sku:
            raise ValueError("a SKU has no spaces")
        return sku.upper()


class Order(BaseModel):
    lines: list[Line]
    tags: set[str] = set()
    parts: list["Order"] = []

    @pydantic.computed_field
    def total(self) -> Decimal:
        return sum(line.price * line.count for line in self.lines)

    @pydantic.computed_field
    def labels(self) -> set[str]:
        return {tag.upper() for tag in self.tags}


class Card(BaseModel):
    kind: Literal["card"]


@pydantic.dataclasses.dataclass
class Transfer:
    kind: Literal["transfer"]
    bank_code: int = Field(0, alias="bankCode")


# This class has the same name as `Line`, so their definitions must not be confused.
Note = pydantic.create_model("Line", text=(str, ...))


class Notes(BaseModel):
    notes: list[Note]


@dataclass
class Checkout:
    orders: list[Order]
    payments: list[Card | Transfer]
    notes: Notes | None = None
    preferred: Annotated[Card | Transfer, Field(discriminator="kind")] | None = None
    priority: pydantic.PositiveInt = 1


@loom.tool
def echo_checkout(checkout: Checkout) -> Checkout:
    return checkout


@loom.flow
async def checkout(checkout: Checkout) -> tuple[Checkout, bool, list[str]]:
    echoed = await echo_checkout.step(checkout)
    return echoed, echoed == checkout, [type(payment).__name__ for payment in echoed.payments]


@loom.flow
async def approval() -> list[Order]:
    line = Line(SKU="a", price=Decimal(1), at=datetime(2024, 7, 1, tzinfo=UTC))
    return await loom.gate("orders", list[Order], view=line)


class Login(BaseModel):
    password: pydantic.SecretStr


class Renamed(BaseModel):
    user_id: int = Field(0, serialization_alias="userId")


class Measure(BaseModel):
    value: float


@loom.tool
def renamed() -> Renamed:
    return Renamed(user_id=7)


@loom.flow
async def lossy_values():
    """Returns the error for each value that would not come back from a step unchanged."""
    errors = []
    for step in [
        lambda: loom.step(renamed, Login(password="hunter2")),
        lambda: loom.step(renamed, Measure(value=float("nan"))),
        lambda: loom.step(renamed),
    ]:
        try:
            errors.append(f"returned {await step()}")
        except Exception as error:
            errors.append(str(error))
    return errors
