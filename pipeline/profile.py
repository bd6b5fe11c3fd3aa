from dragoman.project.runner import run_stage
from dragoman.stages.profile import write_corpus_report

if __name__ == "__main__":
    run_stage("profile", write_corpus_report)
