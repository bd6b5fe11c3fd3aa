"""Fine-tunes t5-small on 2,000 Multi30k pairs, and compares training and translating with transformers' own tools."""

import argparse
import tempfile
import time

import torch
import transformers

from benchmarks.measure import create_recipe_project, read_training_summary, run_dvc_repro
from benchmarks.quality import format_scores
from dragoman import Translator
from dragoman.corpus.tables import read_pairs
from dragoman.evaluation.metrics import compute_bleu
from dragoman.project.paths import ProjectPaths

RECIPE = "finetune-multi30k-en-de"
MODEL = "google-t5/t5-small"
PREFIX = "translate English to German: "
BEAM_SIZE = 4
GENERATE_BATCH_SIZES = (16, 32, 64)


def score_on_valid(translator: Translator, paths: ProjectPaths) -> float:
    sources, references = read_pairs(paths.get_table("valid"))
    return compute_bleu(translator.translate(sources), references, tokenizer="13a")


def measure_trainer(paths: ProjectPaths, learning_rate: float, settings: argparse.Namespace) -> str:
    """Train with Seq2SeqTrainer on the same pairs, batched by length. Dragoman's search scores the result."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL, dropout_rate=settings.dropout)
    pairs = zip(*read_pairs(paths.get_table("train")), strict=True)
    examples = [dict(tokenizer(PREFIX + source, text_target=target)) for source, target in pairs]
    with tempfile.TemporaryDirectory() as directory:
        arguments = transformers.Seq2SeqTrainingArguments(
            directory,
            learning_rate=learning_rate,
            num_train_epochs=settings.epochs,
            per_device_train_batch_size=settings.batch_size,
            label_smoothing_factor=settings.label_smoothing,
            train_sampling_strategy="group_by_length",
            save_strategy="no",
            disable_tqdm=True,
        )
        collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
        trainer = transformers.Seq2SeqTrainer(model, arguments, collator, examples, processing_class=tokenizer)
        seconds = trainer.train().metrics["train_runtime"]
        trainer.save_model()
        bleu = score_on_valid(Translator.load(directory, source="en", target="de"), paths)
    return f"Seq2SeqTrainer with the rate {learning_rate}: {seconds:.0f} s, valid BLEU {bleu:.2f}"


def measure_translating(paths: ProjectPaths, sentence_count: int) -> None:
    sources, references = (side[:sentence_count] for side in read_pairs(paths.get_table("test")))

    def report_speed(name: str, translations: list[str], start_time: float) -> None:
        speed = len(sources) / (time.perf_counter() - start_time)
        bleu = compute_bleu(translations, references, tokenizer="13a")
        print(f"{name}: {speed:.1f} sentences a second, BLEU {bleu:.2f}", flush=True)

    translator = Translator.load(paths.translator)
    translator.translate(sources[:1])
    start_time = time.perf_counter()
    report_speed("Translator.translate", translator.translate(sources, beam_size=BEAM_SIZE), start_time)

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(paths.translator)
    tokenizer = transformers.AutoTokenizer.from_pretrained(paths.translator / "tokenizer")
    order = sorted(range(len(sources)), key=lambda row: len(sources[row]))  # to minimise padding
    for batch_size in GENERATE_BATCH_SIZES:
        start_time = time.perf_counter()
        translations = {}
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            inputs = tokenizer([PREFIX + sources[row] for row in rows], padding=True, return_tensors="pt")
            with torch.inference_mode():
                outputs = model.generate(**inputs, num_beams=BEAM_SIZE, early_stopping=True, max_new_tokens=128)
            translations |= zip(rows, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True)
        report_speed(f"generate, batches of {batch_size}", [translations[row] for row in range(len(order))], start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["recipe", "trainer", "translating"])
    parser.add_argument("--learning-rates", type=float, nargs="+", default=[5e-5, 3e-4, 1e-3], help="of the trainer")
    parser.add_argument("--epochs", type=float, default=3, help="of the trainer")
    parser.add_argument("--batch-size", type=int, default=16, help="of the trainer")
    parser.add_argument("--dropout", type=float, default=0.1, help="of the trainer")
    parser.add_argument("--label-smoothing", type=float, default=0.0, help="of the trainer")
    parser.add_argument("--sentences", type=int, default=256, help="to translate")
    arguments = parser.parse_args()
    project = create_recipe_project("finetune", RECIPE)
    run_dvc_repro(project)
    print(f"{RECIPE}: {format_scores(project)}; {read_training_summary(project)['curves']['valid']}", flush=True)
    if arguments.only in (None, "translating"):
        measure_translating(ProjectPaths(project), arguments.sentences)
    if arguments.only in (None, "trainer"):
        for learning_rate in arguments.learning_rates:
            print(measure_trainer(ProjectPaths(project), learning_rate, arguments), flush=True)


if __name__ == "__main__":
    main()
