"""A Griffe extension that removes what inspecting live objects adds to the API reference."""

import griffe

INTERNAL = {
    "__init__",
    "buffer",
    "concrete",
    "is_committed",
    "is_plain",
    "snapshot",
    "type",
    "weak",
}
HELPERS = {"funcarr.scipy.stats.family", "funcarr.scipy.stats.formulas"}


def is_plain_attribute(member):
    return not member.is_alias and member.is_attribute and "property" not in member.labels


class TidyReference(griffe.Extension):
    def on_module_instance(self, *, mod, **_):
        if mod.path in HELPERS:
            mod.public = False

    def on_module_members(self, *, mod, **_):
        if mod.path == "funcarr.tree_util":  # these are listed under `funcarr.tree`
            mod.exports = [name for name in mod.exports if not name.startswith("tree_")]

    def on_attribute_instance(self, *, attr, **_):
        if is_plain_attribute(attr):
            attr.docstring = None  # it is that of the value's class
            if " at 0x" in str(attr.value):
                attr.value = None

    def on_class_members(self, *, cls, **_):
        for name, member in list(cls.members.items()):
            is_private = name.startswith("_") and (name != "__init__" or member.is_alias)
            is_internal = cls.name == "Array" and name in INTERNAL
            if is_private or is_internal or is_plain_attribute(member):
                cls.del_member(name)
