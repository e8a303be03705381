"""A pytree as named tensors and a description in JSON, and back."""

from collections.abc import Hashable, Mapping

import numpy as np

from funcarr import pytree
from funcarr import tree as trees
from funcarr.core.array import Array, as_array, from_numpy
from funcarr.core.errors import error
from funcarr.core.types import NDArray, real_dtype
from funcarr.pytree import PyTree
from funcarr.pytree.paths import FlattenedIndexKey, KeyPath, SequenceKey, bare_key, key_paths
from funcarr.tree_util import keystr

__all__ = ["Encoder", "decoded", "shaped_like"]

_EXACT = (type(None), bool, int, str)  # JSON keeps these as they are
_AS_TEXT: dict[str, type] = {"float": float, "complex": complex}  # JSON has no NaN or infinity


def _dotted(path: KeyPath) -> str:
    return keystr(path, simple=True, separator=".")


class Encoder:
    """Describes trees, and collects their arrays in `tensors`."""

    def __init__(self) -> None:
        self.tensors: dict[str, NDArray] = {}

    def describe(self, node: PyTree, path: KeyPath = ()) -> object:
        """The node as data for JSON, in which an array is the name of its tensor."""
        if type(node) in _EXACT:
            return node
        if type(node) in _AS_TEXT.values():
            return {type(node).__name__: repr(node)}
        children, level = pytree.one_level(node)
        if level.is_leaf():
            return self._array(node, path)
        keys = [key for (key,) in key_paths(level)]
        parts = {bare_key(k): self.describe(x, (*path, k)) for k, x in zip(keys, children)}
        if isinstance(node, dict) and parts.keys() == node.keys():
            return {"dict": [[self._key(key, path), parts[key]] for key in node]}
        if all(isinstance(key, SequenceKey | FlattenedIndexKey) for key in keys):
            return {"tuple" if isinstance(node, tuple) else "list": list(parts.values())}
        return {"dict": [[self._key(key, path), part] for key, part in parts.items()]}

    def _key(self, key: object, path: KeyPath) -> object:
        if type(key) is tuple:
            return {"tuple": [self._key(part, path) for part in key]}
        key = key.item() if isinstance(key, np.generic) else key
        if type(key) not in (*_EXACT, *_AS_TEXT.values()):
            raise error(TypeError, f"`save` cannot store the key {key!r} of tree{keystr(path)}")
        return self.describe(key)

    def _array(self, leaf: object, path: KeyPath) -> object:
        if not hasattr(leaf, "__array__"):
            found = f"tree{keystr(path)} is a {type(leaf).__name__}"
            raise error(TypeError, f"`save` stores arrays, numbers and strings, but {found}")
        data = np.asarray(as_array(leaf).concrete("`save`"), order="C")
        name = self._unused_name(path)
        if data.dtype.kind == "c":
            parts = data.reshape(-1).view(real_dtype(data.dtype))
            self.tensors[name] = parts.reshape(*data.shape, 2)
            return {"pairs": name}
        self.tensors[name] = data
        return {"array": name}

    def _unused_name(self, path: KeyPath) -> str:
        name = _dotted(path).encode(errors="replace").decode() or "array"
        if name in self.tensors or name == "__metadata__":
            name += f"#{len(self.tensors)}"
        while name in self.tensors:
            name += "#"
        return name


def decoded(description: object, tensors: Mapping[str, Array]) -> PyTree:
    """The tree that `Encoder` described."""
    complexes: dict[str, Array] = {}

    def decode(node: object) -> PyTree:
        match node:
            case None | int() | str():
                return node
            case {"float": str(text)}:
                return float(text)
            case {"complex": str(text)}:
                return complex(text)
            case {"array": str(name)} if name in tensors:
                return tensors[name]
            case {"pairs": str(name)} if name in tensors:
                if name not in complexes:
                    complexes[name] = _as_complex(tensors[name])
                return complexes[name]
            case {"list": list(items)}:
                return list(map(decode, items))
            case {"tuple": list(items)}:
                return tuple(map(decode, items))
            case {"dict": list(entries)}:
                return {decode(key): decode(value) for key, value in entries}
        raise ValueError(f"it has the node {node!r:.80}")

    return decode(description)


def _as_complex(pairs: Array) -> Array:
    if pairs.shape[-1:] != (2,) or pairs.dtype.name not in ("float32", "float64"):
        raise ValueError(f"a {pairs.type} is not pairs of real and imaginary parts")
    return from_numpy(np.asarray(pairs).view(f"c{2 * pairs.itemsize}")[..., 0])


def shaped_like(like: PyTree, stored: PyTree, is_flat: bool) -> PyTree:
    """The leaves of `stored` in the containers of `like`. A flat dict has dotted paths as keys."""

    def address(path: KeyPath) -> Hashable:
        return _dotted(path) if is_flat else tuple(map(bare_key, path))

    wanted, structure = trees.flatten_with_path(like)
    found = {address(path): (path, leaf) for path, leaf in trees.leaves_with_path(stored)}
    addresses = {address(path): path for path, _ in wanted}
    missing = [_dotted(path) for key, path in addresses.items() if key not in found]
    extra = [_dotted(path) for key, (path, _) in found.items() if key not in addresses]
    if missing or extra:
        raise ValueError(f"only `like` has {_few(missing)}, and only the file has {_few(extra)}")
    leaves = [found[address(path)][1] for path, _ in wanted]
    for (path, model), leaf in zip(wanted, leaves):
        shapes = getattr(leaf, "shape", ()), tuple(getattr(model, "shape", ()))
        if shapes[0] != shapes[1]:
            raise ValueError(f"{_dotted(path)!r} has shape {shapes[0]}, not {shapes[1]}")
    return structure.unflatten(leaves)


def _few(names: list[str]) -> str:
    return f"{names[:5]} and {len(names) - 5} more" if len(names) > 5 else str(names)
