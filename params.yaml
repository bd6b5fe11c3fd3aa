# Edit a value and run `dvc repro`. `auto` is chosen from the corpus. See docs/params.md.

data:
  source: de                   # the language to translate from, as a code such as de
  target: en                   # the language to translate into
  train:                       # one or more sources, each a path or a URL: see docs/corpora.md
    - {file: data/sample/synthetic-de-en.tsv}
  valid: 200                   # the number of pairs to hold out of train, or sources
  test: 200                    # the same; only scored, never used for model selection
  monolingual: []              # text in the target language, to back-translate into more training pairs

clean:
  lowercase: false             # lower-case both sides
  remove_punctuation: false    # remove punctuation from both sides
  remove_digits: false         # remove digits from both sides
  empty: true                  # drop pairs with a side that has no letter or digit
  mojibake: true               # drop text that was decoded with the wrong encoding
  emails: true                 # mask e-mail addresses, and drop lines that contain little else
  copyright: true              # drop copyright notices
  min_words: null              # drop pairs with a side that has fewer words
  max_words: null              # drop pairs with a side that has more words
  max_characters: 3000         # drop pairs with a side that has more characters
  max_word_length: 80          # drop pairs with a word that has more letters
  copies: true                 # drop pairs whose target is an untranslated copy of the source
  script: true                 # drop text that is not in its language's script
  language: true               # drop sentences that are clearly in another language
  length_outliers: true        # drop pairs whose length is an outlier in this corpus
  max_length_ratio: 2.5        # drop pairs whose length ratio is this many times off the corpus's typical one
  overlap: true                # drop pairs that share a sentence with a supplied valid or test set
  duplicates: true             # keep only the first of identical pairs
  misaligned: true             # drop pairs whose sides do not translate each other, if there are many
  filters: []                  # custom filters, as [shouting.py]: see docs/extending.md

vocabulary:
  kind: subword                # subword, word or char
  joint: auto                  # one vocabulary for both languages; auto, if they share a script
  size: auto                   # the maximum number of tokens in a vocabulary
  min_count: auto              # word and char: less frequent tokens become <unk>
  drills: 0.06                 # augmentation: extra pairs, as a fraction, for placeholders and tags

model:
  architecture: transformer    # transformer, lstm, or the path of a custom .py file
  options: {}                  # custom architecture: values for its config's other fields
  size: auto                   # tiny, mini, small, medium or base: presets for the next three keys
  width: auto                  # the hidden size; a multiple of 64 in a transformer
  encoder_layers: auto         # the encoder's depth
  decoder_layers: auto         # the decoder's depth; fewer translate faster
  dropout: auto                # the dropout rate; raise it for many epochs on a small corpus
  feed_forward: auto           # transformer: the inner dimension of the feed-forward layers
  embedding_size: auto         # lstm: the embedding dimension, or one-hot
  bidirectional: true          # lstm: use a bidirectional encoder
  skip_connections: true       # lstm: residual connections around each layer
  attention: bilinear          # lstm: none, dot, bilinear or additive
  source_vectors: null         # pretrained embeddings: a word2vec, GloVe or fastText text file
  target_vectors: null         # the same, for the target language
  freeze_vectors: false        # do not update the pretrained embeddings in training

train:
  init_from: null              # a model to fine-tune: a directory, or a public one as hf://NAME
  teachers: []                 # models to distil: train also on their translations of the training sources
  lora_rank: auto              # a public model: 0 trains all weights; auto uses LoRA only if they do not fit in memory
  epochs: auto                 # passes over the corpus; the learning rate schedule adapts
  steps: null                  # the number of optimiser steps; overrides epochs
  minutes: null                # a time budget; overrides epochs, and is not exactly reproducible
  seed: 1                      # the random seed for initialisation, batch order and dropout
  batch_tokens: auto           # the batch size in tokens per side, including padding
  accumulate: 1                # gradient accumulation: batches per step; several small ones mix more lengths
  devices: 1                   # data parallelism: GPUs or CPU processes, each with its own batches
  optimiser: auto              # muon, or adamw, which needs many more steps; auto is adamw only for a public model
  learning_rate: auto          # the peak learning rate
  weight_decay: auto           # applied to the embeddings and the weight matrices
  label_smoothing: 0.1         # the probability mass that is spread uniformly over all tokens
  consistency: 0.0             # the R-Drop loss weight; for long runs, and doubles the cost of a step
  teacher_forcing: 1.0         # the fraction of decoder inputs that are reference tokens, not predictions
  teacher_forcing_end: null    # scheduled sampling: the fraction changes linearly to this by the last step
  precision: auto              # bf16 or fp32; auto selects bf16 where the hardware supports it
  compile: false               # torch.compile; for long runs on a GPU
  cuda_graphs: false           # on one NVIDIA GPU, replay each step as a CUDA graph
  validate_every: auto         # steps between validations, which select the best weights
  patience: null               # early stopping: stop after this many validations with no better score

decode:
  method: auto                 # beam, greedy, sample, mbr or exhaustive; auto chooses beam or mbr on valid
  beam_size: 4                 # beam: the number of hypotheses to keep
  stop_after: null             # beam: stop early, once this many hypotheses have finished
  samples: 32                  # mbr: the number of samples to choose from
  n_best: 1                    # translations to list for each sentence, with their probabilities
  length_penalty: 1.0          # scores are divided by length to this power; 0 disables it
  min_length_ratio: auto       # an output has at least this many times the expected tokens; auto is 0 except for mbr
  max_length_ratio: 3.0        # an output has at most this many times the expected tokens, plus 10
  max_length: null             # truncate an output at this many tokens
  temperature: 1.0             # sample and mbr: softmax temperature; below 1 favours the probable tokens
  top_k: null                  # sample: only from this many most probable tokens
  top_p: 1.0                   # sample: nucleus sampling, from the top tokens that sum to this probability
  seed: 1                      # sample and mbr: the random seed; equal seeds give equal samples
  engine: auto                 # ctranslate2 (int8) or pytorch (fp32); auto prefers ctranslate2 on a CPU

evaluate:
  tokenizer: auto              # sacreBLEU's tokenizer, such as 13a, intl, zh or ja-mecab; auto is by target language
  test_sets: {}                # additional sets to score, as {news: {file: news.tsv}}
  references: {}               # additional references for a set, as {test: [second.en]}
  baselines: {}                # other systems' translations of test, as {online: online.en}, or {public: {model: hf://NAME}}
