"""The resolved settings of a training run, and its schedules for the learning rate and teacher forcing."""

from dataclasses import dataclass

WARM_UP_STEPS = 50
CONSTANT_RATE_FRACTION = 0.2  # of the run, before the rate starts falling to zero


@dataclass(frozen=True)
class TrainingPlan:
    """The `train` params (see `TrainParams`) with every `auto` resolved."""

    epochs: float | None
    steps: int | None
    minutes: float | None
    seed: int
    batch_tokens: int
    accumulate: int
    devices: int
    optimiser: str
    learning_rate: float
    weight_decay: float
    label_smoothing: float
    consistency: float
    teacher_forcing: float
    teacher_forcing_end: float | None
    precision: str
    compile: bool
    cuda_graphs: bool
    fixed_shapes: bool  # whether batches use few shapes, as CUDA graphs and torch.compile need
    validate_every: int
    validate_at_start: bool  # whether the initial weights are a candidate for the best
    patience: int | None
    lora_rank: int = 0  # 0 trains the weights themselves

    @property
    def uses_scheduled_sampling(self) -> bool:
        return min(self.get_forcing_ratio(0), self.get_forcing_ratio(1)) < 1

    def is_step_end(self, batch_index: int) -> bool:
        """Return whether the batch is the last that accumulates into its optimiser step."""
        return (batch_index + 1) % self.accumulate == 0

    def get_progress(self, epochs: float, steps: int, seconds: float) -> float:
        """Return the completed fraction of the run. With several limits, the largest fraction applies."""
        values_and_limits = [(epochs, self.epochs), (steps, self.steps), (seconds / 60, self.minutes)]
        return max(value / limit for value, limit in values_and_limits if limit)

    def get_learning_rate(self, step: int, progress: float) -> float:
        """Return the rate of a trapezoidal schedule: linear warm-up, a constant phase, and linear decay to zero."""
        warm_up = max((step + 1) / WARM_UP_STEPS, progress / CONSTANT_RATE_FRACTION)  # a short run warms up sooner
        decay = (1 - progress) / (1 - CONSTANT_RATE_FRACTION)
        return self.learning_rate * max(0.0, min(warm_up, 1.0, decay))

    def get_forcing_ratio(self, progress: float) -> float:
        """Return the teacher forcing ratio, interpolated linearly from teacher_forcing to teacher_forcing_end."""
        final_ratio = self.teacher_forcing if self.teacher_forcing_end is None else self.teacher_forcing_end
        return self.teacher_forcing + min(progress, 1.0) * (final_ratio - self.teacher_forcing)
