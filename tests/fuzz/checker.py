"""What must hold of a program after each pass of the compiler."""

import itertools

from funcarr import compiler
from funcarr.backends.cpu import compilation
from funcarr.compiler.ir.buffers import Place
from funcarr.compiler.ir.loops import Loop, Nest, Tile, count_users, descendants, with_procedures
from funcarr.scalar.affine import Axis, Counter


def buffers_of(statements):
    uses = (statement.own_uses() for statement in descendants(with_procedures(statements)))
    return list(dict.fromkeys(b for reads, writes in uses for b in reads + writes))


def check_program(program):
    """Each variable is defined once, before it is used, and has the type that its rule gives."""
    defined = set(program.inputs)
    for equation in program.equations:
        primitive = equation.primitive
        assert defined.issuperset(equation.inputs), f"{primitive} reads an undefined variable"
        assert defined.isdisjoint(equation.outputs), f"{primitive} defines a variable again"
        defined.update(equation.outputs)
        types = primitive.type_rule(*program.types_of(equation.inputs), **dict(equation.params))
        assert list(primitive.as_list(types)) == program.types_of(equation.outputs), primitive
        for subprogram in equation.subprograms():
            check_program(subprogram)
    assert defined.issuperset(program.outputs), "an output is undefined"


def check_loops(statements, inputs):
    """Indices are in scope and in range, and buffers are used as their places allow."""
    _check_block(statements, set(), ())
    users = count_users(statements)
    for statement in descendants(statements):
        for buffer in statement.own_uses()[1]:
            is_input = buffer.place is Place.ARGUMENT and buffer.slot < inputs
            assert buffer.place is not Place.CONSTANT, "a constant is written"
            assert buffer.is_donated or not is_input, "an input is written"
        for access in statement.loads if isinstance(statement, Nest) else ():
            if access.buffer.place is Place.NOWHERE:
                assert not users[access.buffer], "a buffer without memory is used elsewhere"
                assert any(s.access == access for s in statement.stores), "nothing is forwarded"


def _check_block(statements, counters, tiles):
    for statement in statements:
        for buffer in itertools.chain(*statement.own_uses()):
            if buffer.place is Place.PRIVATE:
                assert any(buffer in t.private for t in tiles), "a private buffer has no tile"
        if isinstance(statement, Nest):
            _check_nest(statement, counters, tiles)
        for block in statement.blocks:
            if isinstance(statement, Tile):
                is_whole_body = not tiles or tiles[-1].body == [statement]
                assert is_whole_body or statement.chunk.extent == 1, "a job is inside a job"
                own = {statement.chunk, statement.start}
                _check_block(block, counters | own | {*statement.chunks()}, (*tiles, statement))
            else:
                is_body = isinstance(statement, Loop) and block is statement.body
                _check_block(block, counters | {statement.control} if is_body else counters, tiles)


def _check_nest(nest, counters, tiles):
    divided = {tile.axes[nest]: tile.extent for tile in tiles if nest in tile.axes}
    assert len(divided) == sum(nest in tile.axes for tile in tiles), "a loop is divided twice"
    assert all(nest.shape[k] == n for k, n in divided.items()), "a tile has another length"
    for store in nest.stores:
        assert store.value.dtype == store.access.buffer.dtype, "a store has the wrong dtype"
    accesses = [(node.attr, bool(node.args)) for node in nest.nodes if node.op == "load"]
    accesses += [(store.access, bool(store.access.data)) for store in nest.stores]
    for access, depends_on_data in accesses:
        for entry, extent in zip(access.index, access.buffer.shape, strict=True):
            for atom in entry.terms:
                if isinstance(atom, Axis):
                    assert atom in map(Axis, itertools.count(), nest.shape), "a stray axis"
                elif isinstance(atom, Counter):
                    assert atom in counters, "a counter is used outside its loop"
            if not depends_on_data and all(t.start not in entry.terms for t in tiles):
                low, high = entry.bounds()
                assert low >= 0 and high < extent, f"{access} is outside {access.buffer.shape}"


def _in_running_order(statements):
    """The buffers of each step. Carries last to the end of a loop, and a tile runs all at once."""
    for statement in statements:
        yield [*itertools.chain(*statement.own_uses())]
        if isinstance(statement, Tile):
            yield [b for b in buffers_of([statement]) if b.place is Place.SHARED]
        for block in statement.blocks:
            yield from _in_running_order(block)
            if isinstance(statement, Loop) and block is statement.body:
                outside = buffers_of(statement.before) + statement.own_uses()[0]
                yield [b for b in buffers_of(block) if b in outside]


def check_memory(statements, arena):
    """Buffers lie inside the arena, and none is used again after another has taken its bytes."""
    holders, lost = {Place.SHARED: [], Place.PRIVATE: []}, set()
    for buffers in _in_running_order(statements):
        for buffer in buffers:
            held = holders.get(buffer.place)
            if held is None or buffer in held or buffer in lost or not buffer.nbytes:
                continue
            start, end = buffer.offset, buffer.offset + buffer.nbytes
            assert end <= (arena.shared if buffer.place is Place.SHARED else arena.private)
            lost.update(b for b in held if b.offset < end and start < b.offset + b.nbytes)
            held[:] = [*(b for b in held if b not in lost), buffer]
        assert lost.isdisjoint(buffers), "two live buffers share memory"


def install(patch):
    """Check after each pass of every compilation."""
    inputs = []

    def after(module, name, check):
        run = getattr(module, name)

        def checked(subject, *args):
            result = run(subject, *args)
            check(subject, result)
            return result

        patch.setattr(module, name, checked)

    def check_simplified(before, program):
        check_program(program)
        assert program.input_types == before.input_types
        assert program.output_types == before.output_types
        inputs[:] = program.inputs

    after(compiler, "simplify", check_simplified)
    after(compiler, "lower", lambda _, statements: check_loops(statements, len(inputs)))
    for name in ("fuse", "tile", "skip_hidden", "pack_strips", "stage", "alternate"):
        after(compiler, name, lambda statements, _: check_loops(statements, len(inputs)))
    after(compilation, "plan_memory", check_memory)
