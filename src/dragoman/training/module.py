"""The LightningModule: the training step with optional scheduled sampling, and validation by greedy BLEU."""

import itertools
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pytorch_lightning as lightning
import torch
from torch import Tensor

from dragoman.decoding.lines import join_sentences, search_lines
from dragoman.decoding.options import SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.evaluation.metrics import choose_bleu_tokenizer, compute_bleu, compute_chrf
from dragoman.models.network import Decoder, shift_right
from dragoman.models.serialization import Model
from dragoman.training import distributed
from dragoman.training.data import Batch, LayoutFunction, TextPairs, bucket_pairs, pack_pairs, pad_pairs
from dragoman.training.optimiser import MuonWithAdamW
from dragoman.training.plan import TrainingPlan

# Fixed, so that no `decode` param can change which weights are kept.
GREEDY_OPTIONS = SearchOptions(beam_size=1, length_penalty=0.0, max_length_ratio=2.0)
SAMPLE_COUNT = 5


class TranslationModule(lightning.LightningModule):
    """Trains a model according to a plan, and tracks the progress and scores that the callbacks read."""

    def __init__(self, model: Model, plan: TrainingPlan, tokens_per_epoch: int) -> None:
        super().__init__()
        self.model = model
        self.network = model.network
        self.plan = plan
        self.layout_function = choose_layout(model, plan)
        # GraphedTranslationModule replaces run_batch with a CUDA graph, which reads forcing_ratio from a buffer.
        self.run_batch: Callable[[Tensor, Tensor], Tensor] = self.compute_loss
        self.forcing_ratio: Tensor
        self.register_buffer("forcing_ratio", torch.tensor(plan.teacher_forcing), persistent=False)
        self.tokens_per_epoch = tokens_per_epoch
        self.tokens_seen = 0
        self.elapsed_seconds = 0.0
        self.learning_rate = 0.0
        self.valid_bleu = 0.0
        self.valid_chrf = 0.0
        self.samples: list[tuple[str, str, str]] = []  # the latest validation's first sources, references and outputs

    @property
    def epochs(self) -> float:
        return self.tokens_seen / self.tokens_per_epoch

    @property
    def progress(self) -> float:
        return self.plan.get_progress(self.epochs, self.global_step, self.elapsed_seconds)

    @property
    def valid_score(self) -> float:
        """The latest validation's BLEU plus its chrF. A weak model's BLEU alone depends on a few chance 4-grams."""
        return self.valid_bleu + self.valid_chrf

    def configure_optimizers(self) -> MuonWithAdamW:
        plan = self.plan
        dtype = torch.bfloat16 if plan.precision == "bf16" else torch.float32
        use_muon = plan.optimiser == "muon"
        self.optimiser = MuonWithAdamW(
            self.network.group_parameters(), plan.learning_rate, plan.weight_decay, dtype, use_muon
        )
        return self.optimiser

    def on_train_start(self) -> None:
        self.start_time = time.monotonic() - self.elapsed_seconds

    def training_step(self, batch: Batch) -> Tensor:
        torch.manual_seed(batch.seed)  # so that a checkpoint needs no random state
        self.learning_rate = self.plan.get_learning_rate(self.global_step, self.progress)
        self.optimiser.set_learning_rate(self.learning_rate)
        self.tokens_seen += batch.target_token_count
        if self.plan.uses_scheduled_sampling:
            self.forcing_ratio.fill_(self.plan.get_forcing_ratio(self.progress))
        return self.run_batch(batch.source, batch.target)

    def compute_loss(self, source: Tensor, target: Tensor) -> Tensor:
        plan = self.plan
        previous_tokens = None if self.layout_function is pack_pairs else self.build_decoder_inputs(source, target)
        loss = self.network.compute_loss(source, target, previous_tokens, plan.label_smoothing, plan.consistency)
        # Divided by the budget and not the token count, so that a token has one weight in every batch and rank.
        return loss / plan.batch_tokens

    def build_decoder_inputs(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the decoder's input for each target token, by teacher forcing or by scheduled sampling."""
        if not self.plan.uses_scheduled_sampling:
            return shift_right(target, self.network.special_tokens)
        with suspend_compilation(self.plan):
            inputs = sample_decoder_inputs(self.network, source, target, self.forcing_ratio)
        torch.clear_autocast_cache()  # a weight cast that was cached under no_grad would get no gradient
        return inputs

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # All ranks use the time of rank 0, because the learning rate and the end of the run can depend on it.
        self.elapsed_seconds = distributed.gather_values(time.monotonic() - self.start_time)[0]

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.plan.is_step_end(batch_idx) and self.progress >= 1:
            self.trainer.should_stop = True  # Lightning validates once more before it stops

    def validation_step(self, batch: TextPairs) -> None:
        translations = self.translate_sources(batch.sources)
        self.samples = list(zip(batch.sources, batch.references, translations, strict=True))[:SAMPLE_COUNT]
        references = batch.references
        text_settings = self.model.codec.text
        # Normalise both, so that the score ignores whatever normalisation removed from the training data.
        if text_settings.normaliser.changes_plain_text:
            _, target_normaliser = text_settings.normalisers
            translations = list(map(target_normaliser, translations))
            references = list(map(target_normaliser, references))
        bleu_tokenizer = choose_bleu_tokenizer(text_settings.target_language)
        self.valid_bleu = compute_bleu(translations, references, tokenizer=bleu_tokenizer)
        self.valid_chrf = compute_chrf(translations, references)

    def translate_sources(self, sources: list[str]) -> list[str]:
        """Return the greedy translations, in fp32 as at inference. Each rank translates one slice of the sources."""
        codec = self.model.codec
        slice_size = math.ceil(len(sources) / self.plan.devices)
        start = self.global_rank * slice_size
        local_sources = sources[start : start + slice_size]
        with torch.autocast(self.device.type, enabled=False), suspend_compilation(self.plan):
            results = search_lines(codec, PyTorchEngine(self.network), local_sources, GREEDY_OPTIONS)
        local_translations = [join_sentences(codec, sentences, GREEDY_OPTIONS)[0].text for sentences in results]
        return list(itertools.chain.from_iterable(distributed.gather_values(local_translations)))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = self.tokens_seen, self.elapsed_seconds, self.trainer.should_stop

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.tokens_seen, self.elapsed_seconds, self.trainer.should_stop = checkpoint["progress"]


def choose_layout(model: Model, plan: TrainingPlan) -> LayoutFunction:
    """Return the most efficient batch layout that the plan and the network support."""
    if not plan.fixed_shapes:
        return pad_pairs
    # Scheduled sampling decodes token by token, which needs one pair in each row.
    if plan.uses_scheduled_sampling or not model.network.supports_packing:
        return bucket_pairs
    # Packed rows have no room for a prefix, and find each sentence's start by the preceding end_id.
    special_tokens = model.network.special_tokens
    return bucket_pairs if special_tokens.forced_prefix else pack_pairs


@torch.no_grad()
def sample_decoder_inputs(decoder: Decoder[Any], source: Tensor, target: Tensor, ratio: Tensor | float) -> Tensor:
    """Return decoder inputs for scheduled sampling: the true token with probability `ratio`, else the argmax.

    No gradient flows through the argmax, so training can then run whole sequences, as it does with teacher forcing.
    """
    inputs = shift_right(target, decoder.special_tokens)
    is_forced = torch.rand(inputs.shape, device=inputs.device) < ratio
    state = decoder.start(source)
    for position in range(1, inputs.size(1)):
        logits, state = decoder.step(state, inputs[:, position - 1, None])
        inputs[:, position] = torch.where(is_forced[:, position], inputs[:, position], logits[:, 0].argmax(-1))
    return inputs


def suspend_compilation(plan: TrainingPlan) -> AbstractContextManager[None]:
    """Run compiled layers eagerly. Decoding has a new shape at each token, and each shape would compile again."""
    return torch.compiler.set_stance("force_eager") if plan.compile else nullcontext()
