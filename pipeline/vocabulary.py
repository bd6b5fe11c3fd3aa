from dragoman.project.runner import run_stage
from dragoman.stages.vocabulary import index_corpus

if __name__ == "__main__":
    run_stage("vocabulary", index_corpus)
