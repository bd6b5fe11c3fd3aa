"""Shows the scores, the curves and example translations in one page."""

from dragoman.console import log_message
from dragoman.evaluation.texts import SetTexts, get_text_path
from dragoman.files import read_json, read_lines, write_lines
from dragoman.params.base import ParamsFile
from dragoman.project.paths import ProjectPaths
from dragoman.reports.evaluation import render_evaluation_report
from dragoman.reports.summary import count_synthetic_pairs


def write_evaluation_report(params: ParamsFile, paths: ProjectPaths) -> None:
    evaluation = read_json(paths.evaluation)
    training = read_json(paths.training_summary)
    names = [name for name in evaluation["sets"] if name != "train"]
    page = render_evaluation_report(
        evaluation,
        texts={name: SetTexts.read(name, paths.translations, paths.external_texts) for name in names},
        greedy={name: read_lines(get_text_path(paths.probe, name, "greedy")) for name in names},
        maps=read_json(paths.attention_maps),
        robustness=read_json(paths.robustness),
        curves=training["curves"],
        best_step=training["counts"]["best_step"],
        synthetic_counts=count_synthetic_pairs(training["sources"]),
    )
    write_lines(paths.evaluation_report, [page])
    log_message(f"The evaluation report is {paths.evaluation_report}")
