# Hindi to English: a small LSTM on the lower-cased words of a million IIT Bombay pairs; for a GPU
based_on: iitb-hi-en
data:
  train:
    - file: http://www.cfilt.iitb.ac.in/~moses/iitb_en_hi_parallel/iitb_corpus_download/parallel.tgz
      member: IITB.en-hi
      sample: 1000000  # not `first`, because the corpus is sorted by origin
clean:
  lowercase: true
  remove_punctuation: true
  remove_digits: true
  max_words: 30
vocabulary:
  kind: word
  joint: false
  drills: 0.0
model:
  architecture: lstm
  embedding_size: 50
  width: 50
  encoder_layers: 1
  decoder_layers: 1
  bidirectional: false
  skip_connections: false
  attention: none
  dropout: 0.05
decode:
  beam_size: 2
  n_best: 2
