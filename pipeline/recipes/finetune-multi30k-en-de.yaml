# English to German: the public model t5-small, fine-tuned on 2,000 image captions and tested on test_2016_flickr
based_on: multi30k-en-de
data:
  train:
    - files:
        de: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
        en: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
      sha256:
        de: 726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6
        en: d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f
      sample: 2000
train:
  init_from: hf://google-t5/t5-small
  validate_every: 1000  # only before and after training
