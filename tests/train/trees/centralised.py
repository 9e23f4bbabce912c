"""Centralised training, written plainly and slowly: it tries every threshold on the pooled rows, in floating point."""

import numpy as np


def grow(values, thresholds, gradients, hessians, depth, l2, gamma, leaf):
    """Returns the tree, in the form of `tables.joined`, and each row's weight."""
    weights = np.zeros(len(values))

    def score(rows):
        return gradients[rows].sum() ** 2 / (hessians[rows].sum() + l2)

    def branch(rows, depth):
        best, best_gain = None, 0.0
        for column, own in enumerate(thresholds if depth else []):
            for threshold in own:
                left = values[rows, column] < threshold
                if left.any() and not left.all():
                    gain = (score(rows[left]) + score(rows[~left]) - score(rows)) / 2 - gamma
                    if gain > best_gain + 1e-7:
                        best, best_gain = (column, threshold, rows[left], rows[~left]), gain
        if best:
            return (*best[:2], branch(best[2], depth - 1), branch(best[3], depth - 1))
        weights[rows] = leaf(rows)
        return weights[rows[0]]

    return branch(np.arange(len(values)), depth), weights


def boost(values, thresholds, labels, settings):
    start = {"logistic": lambda y: np.log(y.mean() / (1 - y.mean())), "squared": np.mean, "absolute": np.median}
    margins, trees = np.full(len(labels), start[settings.loss](labels)), []
    for _ in range(settings.trees):
        tree, weights = _boost_once(values, thresholds, labels, margins, settings)
        trees.append(tree)
        margins = margins + weights
    return trees


def _boost_once(values, thresholds, labels, margins, settings):
    chances = 1 / (1 + np.exp(-margins))
    errors = {"logistic": chances - labels, "squared": margins - labels, "absolute": np.sign(margins - labels)}
    newton = (settings.algorithm, settings.loss) == ("xgb", "logistic")
    gradients, hessians = errors[settings.loss], chances * (1 - chances) if newton else np.ones(len(labels))

    def leaf(rows):
        if settings.loss == "absolute":
            return settings.eta * np.median(labels[rows] - margins[rows])
        return -settings.eta * gradients[rows].sum() / (hessians[rows].sum() + settings.l2)

    return grow(values, thresholds, gradients, hessians, settings.depth, settings.l2, settings.gamma, leaf)


def flattened(trees):
    """For comparing with a tolerance. A leaf and a split differ in length and in their markers."""
    return [x for tree in trees for x in ([*tree[:2], *flattened(tree[2:])] if type(tree) is tuple else [-1, tree])]
