# German to English: 1.9 million pairs from the European Parliament; for a GPU
# Koehn 2005, as published by OPUS (Tiedemann 2012).
data:
  source: de
  target: en
  train:
    - {opus: Europarl, version: v8}
  valid: 2000
  test: 2000
train:
  epochs: 10
