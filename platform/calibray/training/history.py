"""The record of a training."""

from pydantic import BaseModel


class Epoch(BaseModel):
    """Mean losses of a row, and the seconds that the epoch's steps took."""

    training_loss: float
    validation_loss: float
    seconds: float


class History(BaseModel):
    """How far training has come. `loss_sum` and `seconds` are those of the epoch under way."""

    step: int = 0
    epochs: list[Epoch] = []
    loss_sum: float = 0.0
    seconds: float = 0.0
