"""The record of a training."""

from pydantic import BaseModel


class Epoch(BaseModel):
    """Mean losses of a row, and the seconds that the epoch's steps took.

    Attributes:
        scores: on the validation rows, by the head's own measures, such as the share that is exactly right.
    """

    training_loss: float
    validation_loss: float
    seconds: float
    scores: dict[str, float] = {}


class History(BaseModel):
    """How far training has come. `loss_sum` and `seconds` are those of the epoch under way."""

    step: int = 0
    epochs: list[Epoch] = []
    loss_sum: float = 0.0
    seconds: float = 0.0
