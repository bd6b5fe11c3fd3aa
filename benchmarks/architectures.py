"""Trains the LSTMs and the Transformer on Multi30k for the same time, on one core each."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import create_recipe_project, read_training_summary, run_dvc_repro
from dragoman.console import format_table
from dragoman.evaluation.metrics import compute_bleu
from dragoman.files import read_json, read_lines
from dragoman.process import count_usable_cores

# A run of a few epochs needs no dropout, and scores higher with many small steps.
COMMON_OVERRIDES = (
    "train.minutes=5",
    "train.batch_tokens=1024",
    "train.validate_every=100000",
    "model.dropout=0.0",
    "decode.beam_size=5",
)
# Each system's recipe, followed by its overrides.
SYSTEMS = {
    "LSTM, no attention": ("attention-lstm-de-en", "model.attention=none"),
    "LSTM, attention": ("attention-lstm-de-en",),
    "LSTM, attention, teacher forcing 0.5": ("attention-lstm-de-en", "train.teacher_forcing=0.5"),
    "Transformer": ("multi30k-de-en",),
}


def evaluate_system(index: int, name: str) -> dict[str, str]:
    """Train and score one of SYSTEMS, and return its table row by column heading."""
    project = create_recipe_project(f"architecture-{index}", *SYSTEMS[name], *COMMON_OVERRIDES)
    run_dvc_repro(project, OMP_NUM_THREADS="1")
    training = read_training_summary(project)
    test_result = read_json(project / "reports/evaluation.json")["sets"]["test"]
    greedy_translations = read_lines(project / "reports/probe/test.greedy.txt")
    references = read_lines(project / "reports/translations/test.reference.txt")
    row = {
        "System": name,
        "Parameters": f"{training['counts']['parameters']:,}",
        "Epochs": f"{training['curves']['valid'][-1]['epoch']:.1f}",
        "Greedy": f"{compute_bleu(greedy_translations, references, tokenizer='13a'):.1f}",
        "Beam 5": f"{test_result['scores']['bleu']:.1f} ± {test_result['scores']['bleu_ci']:.1f}",
    }
    for bucket in test_result["by_length"]:
        row[f"{bucket['words']} ({bucket['sentences']})"] = f"{bucket['bleu']:.1f}"
    return row


def main() -> None:
    with ThreadPoolExecutor(count_usable_cores()) as pool:
        rows = list(pool.map(evaluate_system, range(len(SYSTEMS)), SYSTEMS))
    print("BLEU on test_2016_flickr, and at beam size 5 by source length in words (sentence count)")
    header = list(rows[0])
    print(format_table([header, *(list(row.values()) for row in rows)]))


if __name__ == "__main__":
    main()
