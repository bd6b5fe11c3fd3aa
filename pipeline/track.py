from dragoman.project.runner import run_stage
from dragoman.stages.track import track_result

if __name__ == "__main__":
    run_stage("track", track_result)
