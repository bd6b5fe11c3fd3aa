# Spanish to Aymara: 6,500 pairs of news, tested on the AmericasNLP 2021 dev set
# Mager and others 2021; Tiedemann 2012. No licence is stated: for research.
data:
  source: es
  target: aym
  train:
    - files:
        es: https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/aymara-spanish/train.es
        aym: https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/aymara-spanish/train.aym
      sha256:
        es: 6063e43a36c93afa7f703a33318f1476c68554fbac56dc07f2e4bc805eaac678
        aym: 42235fe66489bb6314bd1019e02d9b8d382e6c7f651298f0a1c8e4011a6714b9
  valid: 300
  test:
    - files:
        es: https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/aymara-spanish/dev.es
        aym: https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849/data/aymara-spanish/dev.aym
      sha256:
        es: 4b5a11e297c59831859b0675740b3130f7db1af7c148d30bebd0101ae9abe1f2
        aym: e1afd18536fb1a66612f4dbf5acea4fc71d527a0621c0e339734cafcce46ae0c
