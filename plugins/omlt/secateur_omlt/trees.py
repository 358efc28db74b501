"""Tree ensembles: reading them, and cutting off the branches that no input reaches."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from math import floor
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyomo.environ as pyo
from omlt.gbt import GBTBigMFormulation
from pyomo.core.expr.numvalue import is_potentially_variable

from .libraries import check_fitted, is_a
from .region import Region, lasting

#: The time that OMLT takes to state an ensemble grows with the square of its nodes.
MAX_NODES = 50_000
#: A continuous input keeps this share of its range away from each threshold, or a solver's
#: tolerance would let it take the branch that it likes.
GAP = 1e-5
_COLUMNS = (
    *("nodes_treeids", "nodes_nodeids", "nodes_modes", "nodes_featureids", "nodes_values"),
    *("nodes_truenodeids", "nodes_falsenodeids"),
    *("target_treeids", "target_nodeids", "target_weights", "base_values"),
)


class Split(NamedTuple):
    """Goes left if the feature is at most the threshold."""

    feature: int
    threshold: float
    left: Any
    right: Any


#: What reads a node as a `Split` or as a leaf's value, and the root.
Tree = tuple[Callable[[Any], Split | float], Any]


class Ensemble(NamedTuple):
    """Predicts `base` plus `weight` times the sum of its trees."""

    features: int
    trees: Sequence[Tree]
    weight: float = 1.0
    base: float = 0.0

    def build(self, block: Any, inputs: Sequence[Any], region: Region) -> None:
        """State the ensemble on an `OmltBlock`, for inputs within the region."""
        low, high = region.lower.tolist(), region.upper.tolist()
        table = self._table(low, high)
        attributes = [
            SimpleNamespace(name=name, ints=column, floats=column, strings=column)
            for name, column in table.items()
        ]
        # OMLT reads these as an ONNX graph. A real one would round them to single precision.
        graph = SimpleNamespace(node=[SimpleNamespace(attribute=attributes)])
        limits = {i: (low[i], high[i]) for i in range(self.features)}
        definition = SimpleNamespace(graph=graph, n_inputs=self.features, n_outputs=1)
        definition.scaling_object, definition.scaled_input_bounds = None, limits
        block.build_formulation(GBTBigMFormulation(definition))

        # OMLT allows both branches at a threshold. Its binary j says "at most the j-th threshold".
        thresholds = defaultdict(set)
        columns = (table[f"nodes_{name}"] for name in ("featureids", "values", "modes"))
        for i, threshold, mode in zip(*columns, strict=True):
            if mode != b"LEAF":
                thresholds[i].add(threshold)
        block.gaps = pyo.ConstraintList()
        for i, own in thresholds.items():
            x, width, whole = block.inputs[i], high[i] - low[i], _is_whole(inputs[i])
            for j, threshold in enumerate(sorted(own)):
                y = block.y[i, j]
                if not is_potentially_variable(inputs[i]):  # A Param may lie within any gap.
                    block.gaps.add(y == pyo.Expr_if(inputs[i] <= threshold, 1, 0))
                    continue
                left = floor(threshold) if whole else max(threshold - GAP * width, low[i])
                right = left + 1 if whole else min(threshold + GAP * width, high[i])
                block.gaps.add(x <= high[i] + (left - high[i]) * y)
                block.gaps.add(x >= right + (low[i] - right) * y)

    def _table(self, low: list[float], high: list[float]) -> dict[str, list[Any]]:
        """List the nodes within reach, in the columns of ONNX's TreeEnsembleRegressor."""
        nodes: list[tuple[Any, ...]] = []
        leaves = []
        for tree, (read, root) in enumerate(self.trees):
            queue = [root]
            for number, handle in enumerate(queue):
                node = read(handle)
                while isinstance(node, Split) and not (
                    low[node.feature] <= node.threshold < high[node.feature]
                ):
                    node = read(node.right if node.threshold < low[node.feature] else node.left)
                if isinstance(node, Split):
                    nodes.append(
                        (tree, number, b"BRANCH_LEQ", *node[:2], len(queue), len(queue) + 1)
                    )
                    queue += node.left, node.right
                else:
                    nodes.append((tree, number, b"LEAF", 0, 0.0, 0, 0))
                    leaves.append((tree, number, self.weight * node))
                if len(nodes) > MAX_NODES:
                    raise ValueError(
                        f"an ensemble may have {MAX_NODES:,} nodes that the inputs can reach: "
                        "use fewer trees, or shallower ones"
                    )
        columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True), [self.base]]
        return dict(zip(_COLUMNS, map(list, columns), strict=True))


def _is_whole(expression: Any) -> bool:
    form = lasting(expression)
    return form is not None and (
        all(variable.is_integer() for variable in form.linear_vars)
        and all(number % 1 == 0 for number in (*form.linear_coefs, form.constant))
    )


def read_ensemble(predictor: Any) -> Ensemble | None:
    """Return the ensemble, or None if the predictor is of another kind."""
    of_sklearn = partial(is_a, predictor, "sklearn.ensemble")
    if is_a(predictor, "lightgbm", "Booster"):
        return _from_lightgbm(predictor.dump_model())
    if is_a(predictor, "lightgbm", "LGBMRegressor"):
        check_fitted(predictor)
        return _from_lightgbm(predictor.booster_.dump_model())
    read: Callable[[Any], Ensemble]
    if is_a(predictor, "sklearn.tree", "DecisionTreeRegressor"):
        read = _from_tree
    elif of_sklearn("RandomForestRegressor", "ExtraTreesRegressor"):
        read = _from_forest
    elif of_sklearn("GradientBoostingRegressor"):
        read = _from_boosting
    elif of_sklearn("HistGradientBoostingRegressor"):
        read = _from_histograms
    else:
        return None
    check_fitted(predictor)
    return read(predictor)


def _refuse(feature: str, present: Any) -> None:
    if present:
        raise ValueError(f"cannot embed trees with {feature}")


def _tree(estimator: Any) -> Tree:
    tree = estimator.tree_
    _refuse("several outputs", tree.n_outputs > 1)

    def read(i: int) -> Split | float:
        if tree.children_left[i] < 0:
            return float(tree.value[i, 0, 0])
        children = tree.children_left[i], tree.children_right[i]
        return Split(int(tree.feature[i]), _in_double(tree.threshold[i]), *children)

    return read, 0


def _in_double(threshold: float) -> float:
    """Return where a split really lies, given that inputs are rounded to single precision."""
    below, up = np.float32(threshold), np.float32(np.inf)
    if float(below) > threshold:
        below = np.nextafter(below, -up)
    return (float(below) + float(np.nextafter(below, up))) / 2


def _from_tree(tree: Any) -> Ensemble:
    return Ensemble(tree.n_features_in_, [_tree(tree)])


def _from_forest(forest: Any) -> Ensemble:
    trees = list(map(_tree, forest.estimators_))
    return Ensemble(forest.n_features_in_, trees, 1 / len(trees))


def _from_boosting(boosting: Any) -> Ensemble:
    _refuse("an init estimator", boosting.init not in (None, "zero"))
    base = 0.0 if boosting.init == "zero" else boosting.init_.constant_.item()
    trees = list(map(_tree, boosting.estimators_[:, 0]))
    return Ensemble(boosting.n_features_in_, trees, boosting.learning_rate, base)


def _from_histograms(boosting: Any) -> Ensemble:
    _refuse(f"the loss {boosting.loss!r}", boosting.loss not in _PLAIN_LOSSES)
    _refuse("categorical features", np.any(boosting.is_categorical_))

    def read(nodes: Any, i: int) -> Split | float:
        node = nodes[i]
        if node["is_leaf"]:
            return float(node["value"])
        test = int(node["feature_idx"]), float(node["num_threshold"])
        return Split(*test, node["left"], node["right"])

    # scikit-learn offers no public way to these two.
    trees: list[Tree] = [(partial(read, tree.nodes), 0) for (tree,) in boosting._predictors]
    return Ensemble(boosting.n_features_in_, trees, 1.0, boosting._baseline_prediction.item())


#: The losses and objectives under which a prediction is the sum of the leaves.
_PLAIN_LOSSES = ("squared_error", "absolute_error", "quantile")
_PLAIN_OBJECTIVES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom")


def _from_lightgbm(model: dict[str, Any]) -> Ensemble:
    objective = model.get("objective", "custom")
    _refuse(f"the objective {objective!r}", objective not in _PLAIN_OBJECTIVES)
    _refuse("several outputs", model["num_tree_per_iteration"] > 1)

    def read(node: dict[str, Any]) -> Split | float:
        if "leaf_value" in node:
            _refuse("linear leaves", "leaf_const" in node)
            return float(node["leaf_value"])
        _refuse("categorical features", node["decision_type"] != "<=")
        _refuse("zero_as_missing", node["missing_type"] == "Zero")
        children = node["left_child"], node["right_child"]
        return Split(node["split_feature"], float(node["threshold"]), *children)

    trees: list[Tree] = [(read, tree["tree_structure"]) for tree in model["tree_info"]]
    weight = 1 / len(trees) if model["average_output"] else 1.0
    return Ensemble(model["max_feature_idx"] + 1, trees, weight)
