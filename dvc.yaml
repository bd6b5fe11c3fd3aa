# `check` writes a fingerprint for each stage. It covers what this file cannot name: the stage's share of
# the dragoman package, and the corpus files and URLs that params.yaml lists.
# With `exec`, no shell stays between DVC and a stage, so a stage sees when DVC has been killed and stops too.
stages:
  check:
    desc: Validate params.yaml, and fingerprint each stage's code and outside files
    cmd: exec python -m pipeline.check
    always_changed: true
    outs:
      - data/fingerprints

  download:
    desc: Fetch the corpus files that are URLs
    cmd: exec python -m pipeline.download
    deps:
      - data/fingerprints/download.json
    outs:
      - data/downloads

  clean:
    desc: Read, split, normalise and filter the corpus
    cmd: exec python -m pipeline.clean
    params: [data, clean]
    deps:
      - data/fingerprints/clean.json
      - data/downloads
    outs:
      - data/clean

  vocabulary:
    desc: Learn the vocabulary from the training pairs, and store the pairs as token ids
    cmd: exec python -m pipeline.vocabulary
    params: [vocabulary]
    deps:
      - data/fingerprints/vocabulary.json
      - data/clean/train.parquet
    outs:
      - data/vocabulary

  test_sets:
    desc: Read the further test sets, and count their overlap with the training pairs
    cmd: exec python -m pipeline.test_sets
    deps:
      - data/fingerprints/test_sets.json
      - data/clean
    outs:
      - data/test_sets

  train:
    desc: Train a model, and keep the weights that do best on the validation pairs
    cmd: exec python -m pipeline.train
    params: [model, train]
    deps:
      - data/fingerprints/train.json
      - data/vocabulary
      - data/clean/train.parquet
      - data/clean/monolingual.parquet
      - data/clean/valid.parquet
      - data/clean/text.json
    outs:
      - models/trained
      - reports/training

  convert:
    desc: Add the files of the fast engine, CTranslate2
    cmd: exec python -m pipeline.convert
    deps:
      - data/fingerprints/convert.json
      - models/trained
    outs:
      - models/converted

  decode:
    desc: Translate valid, the test sets and a sample of train
    cmd: exec python -m pipeline.decode
    params: [decode]
    deps:
      - data/fingerprints/decode.json
      - models/converted
      - data/clean/valid.parquet
      - data/clean/test.parquet
      - data/clean/train_sample.parquet
      - data/test_sets
    outs:
      - reports/translations

  # After `decode` has shown that the params work. With `persist`, DVC does not delete the previous translator first.
  export:
    desc: Add the decoding defaults, to make the model directory that users load
    cmd: exec python -m pipeline.export
    params: [decode]
    deps:
      - data/fingerprints/export.json
      - models/converted
      - reports/translations
    outs:
      - models/translator:
          persist: true

  probe:
    desc: Keep greedy translations, robustness scores and attention maps, which no decode param changes
    cmd: exec python -m pipeline.probe
    deps:
      - data/fingerprints/probe.json
      - models/converted
      - data/clean/valid.parquet
      - data/clean/test.parquet
      - data/test_sets
    outs:
      - reports/probe

  evaluate:
    desc: Score the translations with sacreBLEU
    cmd: exec python -m pipeline.evaluate
    params: [evaluate]
    deps:
      - data/fingerprints/evaluate.json
      - reports/translations
      - data/clean/text.json
      - data/clean/origin.json
      - data/clean/summary.json
      - data/test_sets
    outs:
      - reports/evaluation.json
      - reports/outside
    metrics:
      - reports/metrics.json:
          cache: false

  report:
    desc: Show the scores, the curves and the translations in one page
    cmd: exec python -m pipeline.report
    deps:
      - data/fingerprints/report.json
      - reports/evaluation.json
      - reports/translations
      - reports/outside
      - reports/probe
      - reports/training
    outs:
      - reports/evaluation.html

  # Listed here so that training never waits for a plot.
  profile:
    desc: Describe the corpus and what cleaning did to it
    cmd: exec python -m pipeline.profile
    deps:
      - data/fingerprints/profile.json
      - data/clean
      - data/vocabulary
    outs:
      - reports/corpus.html

  track:
    desc: Publish the result as one MLflow run
    cmd: exec python -m pipeline.track
    always_changed: true
    deps:
      - data/clean/summary.json
      - models/translator
      - reports/training
      - reports/translations
      - reports/outside
      - reports/evaluation.json
      - reports/evaluation.html
      - reports/corpus.html

plots:
  - Training loss:
      x: step
      y:
        reports/training/train.csv: loss
  - Greedy BLEU on valid:
      x: step
      y:
        reports/training/valid.csv: greedy_bleu
