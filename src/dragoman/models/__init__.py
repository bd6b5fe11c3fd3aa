"""The networks, their loss, and the model directory. The file names are here for modules that must not import torch."""

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "weights.safetensors"
CTRANSLATE2_DIRECTORY = "ctranslate2"
PRETRAINED_ARCHITECTURE = "pretrained"  # a public model, which transformers runs
ARCHITECTURE_FILE = "architecture.py"  # only in the directory of a custom architecture
