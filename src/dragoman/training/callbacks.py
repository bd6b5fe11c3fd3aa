"""Lightning callbacks that record the curves and the progress line, and select the best weights."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import pytorch_lightning as lightning
from torch import Tensor
from torch.nn import Parameter

from dragoman.console import Progress, log_message
from dragoman.errors import DragomanError
from dragoman.training import distributed
from dragoman.training.data import Batch
from dragoman.training.module import TranslationModule

STEPS_PER_POINT = 20

CurvePoint = dict[str, float]


class TrainingHooks(NamedTuple):
    """Functions through which the caller of `fit_model` observes a run."""

    on_point: Callable[[str, CurvePoint], None] = lambda curve, point: None  # receives each new point of a curve
    on_samples: Callable[[str], None] = lambda text: None  # receives all sample translations so far


class CurveRecorder(lightning.Callback):
    """Records the `train` and `valid` curves and the sample translations, and passes them to the hooks."""

    def __init__(self, module: TranslationModule, hooks: TrainingHooks) -> None:
        self.module = module
        self.hooks = hooks
        self.samples = ""
        self.points: dict[str, list[CurvePoint]] = {"train": [], "valid": []}
        self.progress = Progress("train")
        # Both accumulate since the last point of the `train` curve.
        self.loss_sum: Tensor | float = 0.0
        self.token_count = 0

    def state_dict(self) -> dict[str, Any]:
        # Every rank loads this value, so the mean preserves the sum over the ranks.
        loss_sum = sum(distributed.gather_values(float(self.loss_sum))) / self.module.plan.devices
        return {"points": self.points, "samples": self.samples, "loss_sum": loss_sum, "token_count": self.token_count}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
        for curve, points in self.points.items():  # the interrupted run's hooks may have missed some
            for point in points:
                self.hooks.on_point(curve, point)

    def on_train_start(self, *_: Any) -> None:
        self.progress.restart(self.module.progress)
        self.restart_speed_timer()

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _: lightning.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.loss_sum += outputs["loss"]  # stays on the device, because reading it would synchronise with the host
        self.token_count += cast(Batch, batch).target_token_count
        if self.module.plan.is_step_end(batch_idx) and self.module.global_step % STEPS_PER_POINT == 0:
            self.record_loss()
        self.update_progress()

    def on_validation_start(self, *_: Any) -> None:
        if self.token_count:
            self.record_loss()

    def on_validation_end(self, *_: Any) -> None:
        module = self.module
        self.record_point("valid", greedy_bleu=round(module.valid_bleu, 2))
        heading = (
            f"Step {module.global_step:,}, epoch {module.epochs:.1f}: greedy BLEU {module.valid_bleu:.2f} on valid"
        )
        log_message(heading)
        new_samples = "".join(
            f"  source     {source}\n  reference  {reference}\n  output     {output}\n\n"
            for source, reference, output in module.samples
        )
        self.samples = f"{heading}\n\n{new_samples}{self.samples}"
        self.hooks.on_samples(self.samples)
        self.restart_speed_timer()  # the training speed excludes validation

    def restart_speed_timer(self) -> None:
        self.timer_start = time.monotonic()
        self.untimed_token_count = self.token_count  # nonzero only after resuming

    def update_progress(self) -> None:
        module = self.module
        loss_text = f", loss {self.points['train'][-1]['loss']:.2f}" if self.points["train"] else ""
        speed = module.tokens_seen / (module.elapsed_seconds or math.inf)
        self.progress.update(module.progress, f"epoch {module.epochs:.1f}{loss_text}, {speed:,.0f} target tokens/s")

    def record_point(self, curve: str, **values: float) -> None:
        point = {"step": self.module.global_step, "epoch": round(self.module.epochs, 3), **values}
        self.points[curve].append(point)
        self.hooks.on_point(curve, point)

    def record_loss(self) -> None:
        """Add the mean loss per target token to the `train` curve, and reset the sums. Raise if it is not finite."""
        plan = self.module.plan
        loss_sum = sum(distributed.gather_values(float(self.loss_sum)))
        # The module divided each batch's loss by batch_tokens, and Lightning divided it by `accumulate`.
        loss = loss_sum * plan.batch_tokens * plan.accumulate / self.token_count
        if not math.isfinite(loss):
            raise DragomanError(
                f"Training diverged: the loss is {loss} at step {self.module.global_step}. "
                f"Lower train.learning_rate, which is {plan.learning_rate}."
            )
        speed = (self.token_count - self.untimed_token_count) / (time.monotonic() - self.timer_start)
        self.record_point(
            "train",
            loss=round(loss, 4),
            learning_rate=round(self.module.learning_rate, 8),
            tokens_per_second=round(speed),
        )
        self.loss_sum = 0.0
        self.token_count = 0
        self.restart_speed_timer()


class BestWeights(lightning.Callback):
    """Keeps a CPU copy of the weights with the best validation score, and implements early stopping."""

    def __init__(self, module: TranslationModule) -> None:
        self.module = module
        self.score = -math.inf
        self.bleu = 0.0
        self.step = 0
        self.weights: dict[str, Tensor] = {}
        self.validations_without_gain = 0

    def on_validation_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        module = self.module
        if module.valid_score > self.score:
            self.validations_without_gain = 0
        else:
            self.validations_without_gain += 1
        if module.valid_score >= self.score:  # a tie goes to the later weights, which have trained longer
            self.score = module.valid_score
            self.bleu = module.valid_bleu
            self.step = module.global_step
            state = module.network.state_dict(keep_vars=True)
            self.weights = {
                name: value.detach().to("cpu", copy=True)
                for name, value in state.items()
                if value.requires_grad or not isinstance(value, Parameter)  # frozen weights never change
            }
        if self.validations_without_gain == module.plan.patience and not trainer.should_stop:
            log_message(f"Stopping early: no better score in {module.plan.patience} validations (train.patience)")
            trainer.should_stop = True

    def state_dict(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("score", "bleu", "step", "weights", "validations_without_gain")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
