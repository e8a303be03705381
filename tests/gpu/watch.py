"""Checks that the emulator adds to each access of memory: for alignment, and for races.

Threads that run in turn would get away with an update that should be atomic. So a table remembers
who last wrote to an address, and no other thread may use it until a barrier has come between.
"""

import re

import numpy as np

from funcarr.backends.llvm.builder import address

MISALIGNED, RACE = 4, 5

# An epoch is one block's time between two barriers. They count up for ever.
state = np.zeros(7, np.int64)
FAULT, LINE, TID, CTAID, EPOCH, BLOCK_START, LAUNCH_START = (
    address(state[k:].ctypes.data) for k in range(7)
)
_writers = np.zeros((1 << 18, 3), np.int64)  # address, epoch and thread, by the address's low bits

_ACCESS = re.compile(
    r"(?:\S+ = load|store) (?!atomic).*?, ptr (%[\w.]+|addrspacecast \(.*?to ptr\)).*"
)
_VARIABLE = re.compile(r"(\S+) = alloca (?:\[(\d+) x i8\])?")
_DERIVED = re.compile(r"(\S+) = (getelementptr|select) [^,]+, ptr (%[\w.]+|addrspacecast)")
_ATOMIC = re.compile(r"\S+ = (?:atomicrmw \w+|cmpxchg) ptr (%[\w.]+)")
_ALIGNMENT = re.compile(r", align (\d+)")

SUPPORT = f"""
define i64 @watch.before(i64 %line, ptr %pointer, i64 %mask) {{
  %bits = ptrtoint ptr %pointer to i64
  %low = and i64 %bits, %mask
  %good = icmp eq i64 %low, 0
  br i1 %good, label %done, label %fault
fault:
  store i64 {MISALIGNED}, {FAULT}
  store i64 %line, {LINE}
  br label %done
done:
  %old = load i64, ptr %pointer, align 1
  ret i64 %old
}}
define void @watch.after(i64 %line, ptr %pointer, i64 %old, i1 %writes, i1 %global) {{
  %bits = ptrtoint ptr %pointer to i64
  %word = lshr i64 %bits, 2
  %row = and i64 %word, {len(_writers) - 1}
  %at.address = getelementptr [3 x i64], {address(_writers.ctypes.data)}, i64 %row
  %at.epoch = getelementptr i64, ptr %at.address, i64 1
  %at.thread = getelementptr i64, ptr %at.address, i64 2
  %address = load i64, ptr %at.address
  %now = load i64, {EPOCH}
  %me = load i64, {TID}
  %known = icmp eq i64 %address, %bits
  br i1 %known, label %compare, label %note
compare:
  %epoch = load i64, ptr %at.epoch
  %thread = load i64, ptr %at.thread
  %block = load i64, {BLOCK_START}
  %launch = load i64, {LAUNCH_START}
  %new = load i64, ptr %pointer, align 1
  %this.epoch = icmp eq i64 %epoch, %now
  %other.thread = icmp ne i64 %thread, %me
  %in.block = and i1 %this.epoch, %other.thread
  %this.launch = icmp sge i64 %epoch, %launch
  %other.block = icmp slt i64 %epoch, %block
  %in.launch = and i1 %this.launch, %other.block
  %in.grid = and i1 %in.launch, %global
  %unordered = or i1 %in.block, %in.grid
  %same = icmp eq i64 %old, %new
  %harmless = and i1 %writes, %same
  %race = select i1 %harmless, i1 false, i1 %unordered
  br i1 %race, label %fault, label %note
fault:
  store i64 {RACE}, {FAULT}
  store i64 %line, {LINE}
  ret void
note:
  br i1 %writes, label %write, label %done
write:
  store i64 %bits, ptr %at.address
  store i64 %now, ptr %at.epoch
  store i64 %me, ptr %at.thread
  br label %done
done:
  ret void
}}"""


def watched(body):
    """A kernel's body with checks around its loads and stores, and its variables poisoned."""
    lines, spaces = [], {"addrspacecast": "shared"}
    for k, line in enumerate(body.split("\n")):
        if variable := _VARIABLE.match(line):
            spaces[name := variable[1]] = "local"
            line += (
                f"\ncall void @llvm.memset.p0.i64(ptr {name}, i8 -1, i64 {variable[2] or 0}, i1 0)"
            )
        elif derived := _DERIVED.match(line):
            # A masked load reads a harmless place instead, and throws away what it finds.
            is_masked = derived[2] == "select"
            spaces[derived[1]] = None if is_masked else spaces.get(derived[3], "global")
        elif atomic := _ATOMIC.match(line):
            assert spaces.get(atomic[1]) != "local", "a GPU has no atomics on a thread's variables"
        access = _ACCESS.fullmatch(line)
        space = access and spaces.get(access[1].split()[0], "global")
        if space in (None, "local"):
            lines.append(line)
            continue
        alignment = int(stated[1]) if (stated := _ALIGNMENT.search(line)) else 1
        flags = f"i1 {line.startswith('store'):d}, i1 {space == 'global':d}"
        lines += [
            f"%watch.{k} = call i64 @watch.before(i64 {k}, ptr {access[1]}, i64 {alignment - 1})",
            _ALIGNMENT.sub(", align 1", line),
            f"call void @watch.after(i64 {k}, ptr {access[1]}, i64 %watch.{k}, {flags})",
        ]
    return "\n".join(lines)
