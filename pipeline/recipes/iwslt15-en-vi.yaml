# English to Vietnamese: 133,000 sentences of TED talks, tested on tst2013
# Cettolo and others 2015, as prepared by Luong and Manning 2015, CC BY-NC-ND.
data:
  source: en
  target: vi
  train:
    - file: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/train-en-vi.tgz
  valid:
    - file: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/dev-2012-en-vi.tgz
      sha256: 04a0b7ce677cea8ad9dac65bca9492db8183dcfefa458f820597dc46d7486dad
  test:
    - file: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/test-2013-en-vi.tgz
      sha256: 0bbf7cc1ddc4bed68946b005edf9471478445e7994586a277ad4a4b0bb24caa4
evaluate:
  tokenizer: none  # the text is already tokenised, and papers score it as it is
