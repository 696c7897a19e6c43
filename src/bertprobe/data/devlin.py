"""Published figures for BERT-base (Devlin et al. 2019, arXiv version 2)."""

from typing import NamedTuple


class Published(NamedTuple):
    value: float
    source: str


_TABLE_5 = "Devlin et al. 2019, Table 5"
# The paper has no full dev table, and its QNLI figure is probably on an older split.
_EXAMPLES = "Transformers' GLUE example, with bert-base-cased"

GLUE_DEV = {
    "cola": Published(56.53, _EXAMPLES),
    "mnli": Published(84.4, _TABLE_5),
    "mrpc": Published(86.7, _TABLE_5),
    "qnli": Published(90.66, _EXAMPLES),
    "qqp": Published(90.71, _EXAMPLES),
    "rte": Published(65.7, _EXAMPLES),
    "sst2": Published(92.7, _TABLE_5),
    "stsb": Published(88.48, _EXAMPLES),
}
#: Table 1, for the tasks whose test labels are public: the metric and the score.
GLUE_TEST = {"mrpc": ("F1", 88.9), "stsb": ("Spearman", 85.8)}
SQUAD_F1 = 88.5
SWAG = 81.6
#: Both tasks, no NSP, left to right, and left to right with a BiLSTM.
TABLE_5_SQUAD = (88.5, 87.9, 77.8, 84.9)
#: Table 7: dev and test F1.
NER_FINE_TUNED = (96.4, 92.4)
#: Table 7, dev: embeddings, second-to-last layer, last layer, last four summed, last four joined, all twelve summed.
NER_FEATURES = (91.0, 95.6, 94.9, 95.9, 96.1, 95.5)
