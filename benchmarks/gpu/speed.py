"""Measures time to quality, training throughput and search speed, and profiles a step."""

import statistics
import time
from dataclasses import replace
from typing import NamedTuple

import torch
from sacrebleu.metrics import BLEU
from torch.autograd import DeviceType

from benchmarks.gpu.correctness import Measurements
from benchmarks.gpu.plain_transformer import measure_plain_loop
from benchmarks.gpu.workbench import (
    BEAM_4,
    DEFAULT_PLAN,
    Workbench,
    build_engine,
    read_iwslt15,
    read_multi30k,
    translate_lines,
)
from dragoman.decoding.lines import search_lines
from dragoman.files import write_lines
from dragoman.models.serialization import Model
from dragoman.models.transformer import TransformerConfig
from dragoman.training.callbacks import CurvePoint, TrainingHooks
from dragoman.training.plan import TrainingPlan


class Recipe(NamedTuple):
    """A model and its training plan, for the stored corpus that `corpus` names."""

    corpus: str
    config: TransformerConfig
    plan: TrainingPlan
    bleu_tokenizer: str = "13a"


MULTI30K = Recipe(
    "multi30k",
    TransformerConfig([], 128, 0.12, heads=2, feed_forward=512, encoder_layers=4, decoder_layers=2),
    replace(DEFAULT_PLAN, epochs=10, batch_tokens=2560),
)
IWSLT15 = Recipe(
    "iwslt15",
    TransformerConfig([], 320, 0.15, heads=5, feed_forward=1280, encoder_layers=6, decoder_layers=3),
    replace(DEFAULT_PLAN, epochs=12, batch_tokens=8192, learning_rate=0.004),
    bleu_tokenizer="none",
)
BASE = Recipe(
    "multi30k-repeated",
    TransformerConfig([], 512, 0.1, heads=8, feed_forward=2048, encoder_layers=6, decoder_layers=6),
    replace(DEFAULT_PLAN, steps=160, batch_tokens=32_768, learning_rate=0.002),
)
PEER_BATCH_COUNT = 12


def prepare_multi30k(bench: Workbench) -> Measurements:
    splits = read_multi30k(bench.multi30k_directory)
    yield MULTI30K.corpus, bench.store_corpus(MULTI30K.corpus, ("de", "en"), splits, 3000, joint=False)
    yield BASE.corpus, bench.store_corpus(BASE.corpus, ("de", "en"), splits, 8000, joint=True, copies=6)


def prepare_iwslt15(bench: Workbench) -> Measurements:
    splits = read_iwslt15(bench.iwslt15_directory)
    yield IWSLT15.corpus, bench.store_corpus(IWSLT15.corpus, ("en", "vi"), splits, 8000, joint=True)


def measure_quality(bench: Workbench, recipe: Recipe, cuda_graphs: bool) -> Measurements:
    """Train with `recipe`, and score the model. Tune a recipe only by its score on valid."""
    corpus = bench.load_corpus(recipe.corpus)
    start_time = time.perf_counter()
    model = corpus.build_model(recipe.config)
    yield "seconds to initialise", round(time.perf_counter() - start_time, 1)
    run = bench.train_model(model, corpus, replace(recipe.plan, cuda_graphs=cuda_graphs))
    yield "seconds to train", round(run.seconds, 1)
    yield "target tokens a second", run.result.timings["target_tokens_per_second"]
    engine = build_engine(run.model, bench.device)
    metric = BLEU(tokenize=recipe.bleu_tokenizer, force=True)
    for name, split in {"valid": corpus.valid, "test": corpus.test}.items():
        translations = translate_lines(run.model, engine, split.sources)
        yield f"BLEU on {name}", round(metric.corpus_score(translations, [split.references]).score, 2)
    yield "signature", str(metric.get_signature())


def measure_peer_throughput(bench: Workbench) -> Measurements:
    """Time a plain `nn.Transformer` loop with the shape and batch size of BASE."""
    batch_tokens = 128 if bench.quick else BASE.plan.batch_tokens
    batch_count = 1 if bench.quick else PEER_BATCH_COUNT
    corpus = bench.load_corpus(BASE.corpus)
    yield "target tokens a second", measure_plain_loop(BASE.config, corpus, batch_tokens, batch_count, bench.device)


def measure_base_throughput(bench: Workbench, cuda_graphs: bool, compile_layers: bool = False) -> Measurements:
    """Time a whole run of BASE. With `compile_layers`, run it twice; the difference is the compilation time."""
    corpus = bench.load_corpus(BASE.corpus).limit_valid(4)
    model = corpus.build_model(BASE.config)
    plan = replace(BASE.plan, cuda_graphs=cuda_graphs, compile=compile_layers)
    run = bench.train_model(model, corpus, plan)
    if compile_layers:
        cold_seconds = run.seconds
        run = bench.train_model(model, corpus, plan)
        yield "seconds to compile", round(cold_seconds - run.seconds, 1)
    speeds = [point["tokens_per_second"] for point in run.result.curves["train"]]
    yield "target tokens a second, after the first 20 steps", round(statistics.harmonic_mean(speeds[1:]))
    yield "target tokens a second, from the first step", run.result.timings["target_tokens_per_second"]
    yield "last loss", run.last_loss
    if bench.device.type == "cuda":
        yield "peak gigabytes reserved", round(torch.cuda.max_memory_reserved() / 1e9, 1)
    run.model.save(bench.work_directory / "base-model")


def measure_beam_search(bench: Workbench) -> Measurements:
    """Translate the test set three times, from text to token ids, with the base model that an earlier check trained."""
    model = Model.load(bench.work_directory / "base-model")
    test = bench.load_corpus(BASE.corpus).test
    engine = build_engine(model, bench.device)
    speeds = []
    for _ in range(3):
        start_time = time.perf_counter()
        searched_lines = search_lines(model.codec, engine, test.sources, BEAM_4)
        results = [part for parts in searched_lines for part in parts if not isinstance(part, str)]
        token_count = sum(len(result.candidates[0].hypothesis.ids) + 1 for result in results)
        speeds.append(round(token_count / (time.perf_counter() - start_time)))
    yield "output tokens a second, the first pass cold", speeds
    translations = translate_lines(model, engine, test.sources)
    yield "BLEU on test", round(BLEU().corpus_score(translations, [test.references]).score, 2)


class StepProfiler:
    """Profiles the training steps between the second and third points of the loss curve."""

    def __init__(self) -> None:
        self.profiler = torch.profiler.profile()
        self.point_steps: list[int] = []
        self.start_time = self.end_time = 0.0

    def on_point(self, curve: str, point: CurvePoint) -> None:
        if curve != "train":
            return
        self.point_steps.append(point["step"])
        if len(self.point_steps) == 2:
            self.profiler.start()
            self.start_time = time.perf_counter()
        elif len(self.point_steps) == 3:
            self.end_time = time.perf_counter()
            self.profiler.stop()

    @property
    def step_count(self) -> int:
        return self.point_steps[2] - self.point_steps[1]


def profile_step(bench: Workbench, recipe: Recipe = MULTI30K) -> Measurements:
    """Report the mean kernel count and times of a step, in eager mode and with CUDA graphs, and write profile.txt."""
    corpus = bench.load_corpus(recipe.corpus).limit_valid(4)
    model = corpus.build_model(recipe.config)
    report_lines = []
    for name, cuda_graphs in {"eager": False, "graphs": True}.items():
        step_profiler = StepProfiler()
        plan = replace(recipe.plan, epochs=None, steps=60, cuda_graphs=cuda_graphs)
        bench.train_model(model, corpus, plan, hooks=TrainingHooks(step_profiler.on_point))
        step_count = step_profiler.step_count
        seconds = step_profiler.end_time - step_profiler.start_time
        averages = step_profiler.profiler.key_averages()
        kernels = [event for event in averages if event.device_type == DeviceType.CUDA and not event.is_user_annotation]
        step_means = {
            "kernels": sum(event.count for event in kernels) // step_count,
            "kernel milliseconds": round(sum(event.device_time_total for event in kernels) / 1e3 / step_count, 2),
            "wall milliseconds under the profiler": round(1e3 * seconds / step_count, 2),
        }
        yield name, step_means
        report_lines.append(f"{name}, {step_count} steps")
        report_lines.append(averages.table("self_device_time_total", 40, max_name_column_width=90))
        write_lines(bench.output_directory / "profile.txt", report_lines)
