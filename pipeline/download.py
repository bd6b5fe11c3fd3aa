from dragoman.project.runner import run_stage
from dragoman.stages.download import download_corpus

if __name__ == "__main__":
    run_stage("download", download_corpus)
