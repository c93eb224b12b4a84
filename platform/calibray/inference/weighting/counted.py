"""What a record says of the rows that it was made from."""

from typing import Any

from pydantic import BaseModel, model_validator


class Counted(BaseModel):
    """A record of a sample.

    Attributes:
        rows: how many were given.
        effective_rows: how many independent, unweighted rows they are worth. By default, as many.
    """

    rows: int
    effective_rows: int = 0

    @model_validator(mode="before")
    @classmethod
    def _count_in_full(cls, fields: Any) -> Any:
        return {"effective_rows": fields.get("rows")} | fields if isinstance(fields, dict) else fields

    @property
    def worth(self) -> str:
        """Words to follow the number of rows, if they are not worth as many."""
        return f" ({self.effective_rows:,} effective)" if self.effective_rows != self.rows else ""
