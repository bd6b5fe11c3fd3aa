# English to German: a single-layer LSTM encoder-decoder on the one-hot characters of Tatoeba's 10,000 shortest rows
# tatoeba.org and manythings.org/anki, CC BY 2.0. The site updates the file in place, so it has no fixed checksum.
data:
  source: en
  target: de
  train:
    - {file: "https://www.manythings.org/anki/deu-eng.zip", columns: [en, de], first: 10000}
  valid: 300
  test: 500
vocabulary:
  kind: char
  joint: false
  drills: 0.0
model:
  architecture: lstm
  embedding_size: one-hot
  width: 256
  encoder_layers: 1
  decoder_layers: 1
  bidirectional: false
  skip_connections: false
  attention: none
  dropout: 0.1
train:
  epochs: 20
  learning_rate: 0.005
  batch_tokens: 1536
  validate_every: 100000  # only at the end: BLEU on sentences this short is too noisy for model selection
decode:
  beam_size: 1  # greedy
