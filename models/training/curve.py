"""A point of a learning curve. It stands apart from the training loop so that reports need no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    train_loss: float
    # In metres; without coordinates, the share of wrong places. None once the validation tracks are learnt from.
    validation_error: float | None = None

    def known(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}
