"""The list of checks, fastest first. Add a check here for each feature that runs on a GPU."""

from functools import partial

from benchmarks.gpu import correctness, speed
from benchmarks.gpu.runner import Check
from benchmarks.gpu.speed import IWSLT15, MULTI30K

measure_multi30k = partial(speed.measure_quality, recipe=MULTI30K)
measure_iwslt15 = partial(speed.measure_quality, recipe=IWSLT15)

CHECKS = [
    Check("device", 30, correctness.describe_device, requires=None),
    Check("prepare-multi30k", 30, speed.prepare_multi30k, requires=None),
    Check("resume", 40, correctness.compare_resumed_runs),
    Check("training-options", 40, correctness.compare_training_options),
    Check("multi30k-graphs", 40, partial(measure_multi30k, cuda_graphs=True)),
    Check("base-eager", 40, partial(speed.measure_base_throughput, cuda_graphs=False)),
    Check("beam-search", 40, speed.measure_beam_search, requires="base-eager"),
    Check("base-graphs", 40, partial(speed.measure_base_throughput, cuda_graphs=True)),
    Check("training", 60, correctness.compare_training),
    Check("search", 60, correctness.compare_search),
    Check("base-peer", 60, speed.measure_peer_throughput),
    Check("profile", 60, speed.profile_step),
    Check("multi30k-eager", 60, partial(measure_multi30k, cuda_graphs=False)),
    Check("prepare-iwslt15", 60, speed.prepare_iwslt15, requires=None),
    Check("iwslt15-graphs", 140, partial(measure_iwslt15, cuda_graphs=True), requires="prepare-iwslt15"),
    Check("base-compiled", 140, partial(speed.measure_base_throughput, cuda_graphs=True, compile_layers=True)),
    Check("iwslt15-eager", 140, partial(measure_iwslt15, cuda_graphs=False), requires="prepare-iwslt15"),
]
