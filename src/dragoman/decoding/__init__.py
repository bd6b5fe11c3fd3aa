"""Search algorithms, the engines that run them, and the `Translator` that is built on the engines."""
