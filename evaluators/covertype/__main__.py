"""Only settings leave the candidate's sandbox, and no row ever enters it: the model is trained here."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import f1_score
from xgboost import XGBClassifier

from sla_ray.evaluation import Candidate, Result, serve
from sla_ray.evaluators.covertype.allowed import checked


def evaluate(split: Mapping[str, Any], candidate: Candidate) -> Result:
    model = fit(split["train"], **checked(candidate.call("settings.py", "settings")))
    by_class, training = f1_by_class(model, split["held_out"]), f1_by_class(model, split["train"]).mean()
    feedback = f"Held-out F1 by class: {', '.join(f'{f1:.3f}' for f1 in by_class)}. Training macro F1: {training:.4f}."
    return Result(by_class.mean(), feedback, {"training_f1": training}, device=str(split["label"]))


def fit(table: Any, class_balance: float = 0, **settings: Any) -> XGBClassifier:
    labels = labels_of(table)
    weights = np.bincount(labels)[labels] ** -float(class_balance)
    model = XGBClassifier(tree_method="hist", n_jobs=1, random_state=0, **settings)
    return model.fit(table[:, :-1], labels, sample_weight=weights / weights.mean())


def f1_by_class(model: XGBClassifier, table: Any) -> Any:
    return f1_score(labels_of(table), model.predict(table[:, :-1]), average=None, zero_division=0)


def labels_of(table: Any) -> Any:
    return table[:, -1].astype(int) - 1


if __name__ == "__main__":
    serve(functools.partial(evaluate, dict(np.load("split.npz"))))
