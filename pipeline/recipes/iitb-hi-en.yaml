# Hindi to English: 1.5 million IIT Bombay pairs, with the official dev and test sets; for a GPU
# Kunchukuttan, Mehta and Bhattacharyya 2018, CC BY-NC 4.0.
data:
  source: hi
  target: en
  train:
    - file: http://www.cfilt.iitb.ac.in/~moses/iitb_en_hi_parallel/iitb_corpus_download/parallel.tgz
      member: IITB.en-hi
  valid:
    - file: http://www.cfilt.iitb.ac.in/~moses/iitb_en_hi_parallel/iitb_corpus_download/dev_test.tgz
      member: dev
      sha256: 1856c75b99d27e7b58899f0885103cee915d5e5771e3549244af003f9a50e265
  test:
    - file: http://www.cfilt.iitb.ac.in/~moses/iitb_en_hi_parallel/iitb_corpus_download/dev_test.tgz
      member: test
      sha256: 1856c75b99d27e7b58899f0885103cee915d5e5771e3549244af003f9a50e265
train:
  epochs: 10
