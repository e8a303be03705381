"""The functions of `funcarr.optim.tree_utils`, without `tree_` before their names."""

from funcarr.optim import tree_utils

__all__ = [
    "add", "add_scale", "cast_like", "get", "norm", "scale", "set", "sub", "vdot", "where",
    "zeros_like",
]  # fmt: skip

add, add_scale, sub = tree_utils.tree_add, tree_utils.tree_add_scale, tree_utils.tree_sub
norm, scale, vdot = tree_utils.tree_norm, tree_utils.tree_scale, tree_utils.tree_vdot
cast_like, zeros_like = tree_utils.tree_cast_like, tree_utils.tree_zeros_like
get, set, where = tree_utils.tree_get, tree_utils.tree_set, tree_utils.tree_where
