"""The ways to choose sentences for labelling, apart from their code so that `--help` needs no torch."""

STRATEGIES = {
    "mixed": "one text from each cluster of the most uncertain",
    "uncertain": "the texts whose tags the model is least sure of",
    "diverse": "one text from each cluster of the whole pool",
    "random": "a plain sample",
}
DEFAULT_STRATEGY = "mixed"
