"""`dragoman compare`: compares the scores of runs and of translation files."""

from dataclasses import replace
from pathlib import Path

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.evaluation.comparison import Comparison, System
from dragoman.evaluation.metrics import compute_bleu
from dragoman.evaluation.texts import SetTexts
from dragoman.files import read_json, read_lines, write_lines
from dragoman.formats.archives import InputFile
from dragoman.formats.lines import read_aligned_lines
from dragoman.formats.lines import read_lines as read_corpus_lines
from dragoman.params.evaluate import EvaluateParams
from dragoman.project.paths import require_project
from dragoman.reports.comparison import describe_comparison, render_comparison_page
from dragoman.text.addresses import mask_raw_addresses
lazy from dragoman.tracking.lookup import RunFinder


def compare_systems(
    queries: list[str], set_name: str, reference_files: list[str], tokenizer: str | None, page_path: Path | None
) -> None:
    """Print a comparison of the systems in `queries`, each a file or a run. The default is the latest two runs."""
    if len(queries) == 1:
        raise DragomanError("Specify at least two runs or files, or none for the latest two runs.")
    if tokenizer and EvaluateParams.parse({"tokenizer": tokenizer}).tokenizer == "auto":
        tokenizer = None
    run_systems = load_run_systems(queries, set_name)
    if run_systems and (reference_files or tokenizer):
        raise DragomanError("A run already has references and a tokenizer. Omit --reference and --tokenizer.")

    # A file holds only hypotheses. The template supplies its sources, references and tokenizer.
    if reference_files:
        set_name = reference_files[0]
        template = load_reference_system(reference_files)
    elif run_systems:
        template = next(iter(run_systems.values()))
    else:
        template = load_project_system(set_name)

    def load_system_from_file(location: str) -> System:
        hypotheses = read_aligned_lines(locate_file(location), len(template.texts.sources), set_name)
        if not reference_files:
            validate_file_matches_set(location, hypotheses, set_name, template)
        if run_systems:  # a run's translations and references are masked too
            hypotheses = list(map(mask_raw_addresses, hypotheses))
        return System(location, replace(template.texts, hypotheses=hypotheses), tokenizer or template.tokenizer)

    queries = queries or list(run_systems)
    comparison = Comparison([run_systems.get(query) or load_system_from_file(query) for query in queries])
    print(describe_comparison(comparison, set_name))
    if page_path:
        write_lines(page_path, [render_comparison_page(comparison, set_name)])
        log_message(f"The sentences that changed most are in {page_path}")


def locate_file(location: str) -> InputFile:
    return InputFile(Path(location).expanduser(), location)


def load_run_systems(queries: list[str], set_name: str) -> dict[str, System]:
    """Return the system for each query that is not a file. Without queries, return the latest two runs' by id."""
    run_queries = [query for query in queries if not Path(query).is_file()]
    if queries and not run_queries:
        return {}
    finder = RunFinder(require_project().root)
    if run_queries:
        runs = {query: finder.find_run(query) for query in run_queries}
    else:
        runs = {run.info.run_id: run for run in finder.get_latest_two_runs()}
    return {query: finder.load_system(run, set_name) for query, run in runs.items()}


def load_reference_system(reference_files: list[str]) -> System:
    """Return a system with these references, empty sources and no hypotheses."""
    first_file, *other_files = reference_files
    references = [list(read_corpus_lines(locate_file(first_file), "utf-8"))]
    line_count = len(references[0])
    references += [read_aligned_lines(locate_file(file), line_count, first_file) for file in other_files]
    texts = SetTexts(sources=[""] * line_count, references=references, hypotheses=[], baselines={})
    return System("", texts, "13a")


def load_project_system(set_name: str) -> System:
    """Return the translations of a set that are in the project's working tree."""
    project = require_project("Or give the references with --reference.")
    evaluation = read_json(project.evaluation) if project.evaluation.exists() else {"sets": {}}
    if set_name not in evaluation["sets"]:
        raise DragomanError(f"This project has not scored a set {set_name!r}. Run `dvc repro`, or give --reference.")
    return System("", SetTexts.read(set_name, project.translations, project.external_texts), evaluation["tokenizer"])


def validate_file_matches_set(location: str, hypotheses: list[str], set_name: str, template: System) -> None:
    """Raise if the hypotheses score far higher on another set. Valid and test often have the same line count."""
    score = compute_bleu(hypotheses, *template.texts.references, tokenizer=template.tokenizer)
    for path in sorted(require_project().translations.glob("*.reference.txt")):
        other_set = path.name.partition(".")[0]
        references = read_lines(path)
        if other_set == set_name or len(references) != len(hypotheses):
            continue
        if compute_bleu(hypotheses, references, tokenizer=template.tokenizer) > 2 * score + 1:
            raise DragomanError(f"{location} matches the set {other_set}, not {set_name}. Add --split {other_set}.")
