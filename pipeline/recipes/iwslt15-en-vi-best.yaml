# English to Vietnamese: the corpus of iwslt15-en-vi, with three times the training
based_on: iwslt15-en-vi
train:
  epochs: 12
