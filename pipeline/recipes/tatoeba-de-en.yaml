# German to English: everyday sentences, with a held-out test set that has no overlap with training
# tatoeba.org and manythings.org/anki, CC BY 2.0. The site updates the file in place, so it has no fixed checksum.
data:
  source: de
  target: en
  train:
    - {file: "https://www.manythings.org/anki/deu-eng.zip", columns: [en, de]}
  test: 2000
vocabulary:
  joint: false  # a smaller output layer is faster
  size: 5000
model:
  dropout: 0.05
train:
  epochs: 6
  batch_tokens: 1024
  accumulate: 3
  learning_rate: 0.006
  weight_decay: 0.1
