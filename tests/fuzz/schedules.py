"""Writes the text of a random schedule, trying each step as it goes.

A step that is refused stays as a comment, and the schedule must work as if it had not been tried.
"""

from dataclasses import dataclass, field

import lanewise as lw

FACTORS = [2, 4, 1, 3, 4, 5, 8, 8, 16, 32]
MOST_THREADS = 256
MOST_COPIES = 64
"""Of a stage's body, that unrolling and vectorizing make between them."""


@dataclass(eq=False)
class Loop:
    name: str
    reduces: bool
    extent: int | None
    """None unless it is known to be a constant."""
    role: str | None = None


@dataclass(eq=False)
class Stage:
    name: str
    extents: list[int | None]
    reads: list[str]
    loops: list[Loop] = field(default_factory=list)
    threads: dict[str, int] = field(default_factory=dict)
    """The thread axes of its kernel."""
    copies: int = 1
    is_local: bool = False


class Schedule:
    def __init__(self, choices, definition, namespace, lines):
        self.choose = choices
        self.lines = lines
        self._namespace = namespace
        self._count = 0
        self._step(
            f"s = lw.Schedule([{', '.join(each.name for each in definition.outputs)}])", True
        )
        choices.enter("schedule")
        if not choices.chance(0.7):
            return
        self._ranks = {tensor.name: len(tensor.shape) for tensor in definition.tensors}
        stages = {}
        for tensor in reversed(definition.tensors):
            if tensor.kind == "input":
                continue
            choices.enter(f"schedule {tensor.name}")
            extents = [extent.constant for extent in tensor.domain]
            stage = Stage(tensor.name, extents, [read.name for read in tensor.reads])
            stages[tensor.name] = stage
            readers = [stages[reader.name] for reader in definition.readers(tensor)]
            self._place(stage, tensor, readers, tensor in definition.outputs)

    def _step(self, line, required=False):
        try:
            self.lines.append(line)
            exec(line, self._namespace)
        except lw.ScheduleError:
            if required:
                raise
            self.lines[-1] = f"# refused: {line}"
            return False
        return True

    def _name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"

    def _place(self, stage, tensor, readers, is_output):
        hosts = [reader for reader in readers if reader.loops]
        movable = not is_output and tensor.kind != "update"
        kind = self.choose.weighted(
            {
                "default": 1 if is_output else 2,
                "root": 6 if is_output else 3,
                "inline": 2 * (movable and tensor.kind in ("map", "row", "reshape")) + 0.05,
                "inside": (8 if movable and len(readers) == 1 else 0.3) * bool(hosts),
            }
        )
        if kind == "root":
            self._root(stage, is_contraction=tensor.kind == "contraction")
        elif kind == "inside":
            self._inside(stage, self.choose.pick(hosts), depth=1)
        elif kind == "inline":
            self._step(f"s[{stage.name}].compute_inline()")

    # Whole stages

    def _root(self, stage, is_contraction=False):
        cache = None
        if self.choose.chance(0.2):
            cache = self._new_stage(stage, f's.cache_write({stage.name}, "{self._space(0.25)}")')
        self._list_loops(stage)
        partial = None
        if any(loop.reduces for loop in stage.loops) and self.choose.chance(0.2):
            partial = self._rfactor(stage)
        self._reshape_loops(stage, self.choose.below(5))
        if is_contraction and self.choose.chance(0.5):
            self._tensorize(stage)
        self._bind(stage)
        self._order(stage)
        self._mark(stage)
        self._cache_reads(stage, depth=0)
        if cache and self.choose.chance(0.95):
            self._inside(cache, stage, 1, is_contraction)
        if partial:
            place = self.choose.weighted({"default": 1, "root": 2, "inside": 2})
            if place == "root":
                self._root(partial)
            elif place == "inside":
                self._inside(partial, stage, 1)

    def _inside(self, stage, host, depth, is_contraction=False, below=None):
        if not host.loops:
            return None
        loops = host.loops[: host.loops.index(below) + 1] if below else host.loops
        # Most of the time, inside the loops that are bound and outside those that are lanes.
        bound = [at for at, loop in enumerate(loops) if loop.role and "Idx" in loop.role]
        usual = [loop for loop in loops[max(bound, default=0) :] if loop.role != "lanes"]
        site = self.choose.pick(loops if not usual or self.choose.chance(0.25) else usual)
        if not self._step(f"s[{stage.name}].compute_at(s[{host.name}], {site.name})"):
            return None
        stage.threads, stage.copies = host.threads, host.copies
        stage.extents = [None] * len(stage.extents)
        if self.choose.chance(0.5):
            self._list_loops(stage)
            self._reshape_loops(stage, self.choose.below(3))
            if is_contraction and self.choose.chance(0.5):
                self._tensorize(stage)
            if (
                stage.threads
                and stage.loops
                and self.choose.chance(0.05 if stage.is_local else 0.3)
            ):
                thread, count = self.choose.pick(list(stage.threads.items()))
                parts = self._split(stage, self.choose.pick(stage.loops), count)
                if parts:
                    self._give_role(stage, parts[1], thread)
            self._order(stage)
            self._mark(stage)
            if depth < 2:
                self._cache_reads(stage, depth)
        return site

    def _space(self, shared):
        return "shared" if self.choose.chance(shared) else "local"

    def _new_stage(self, stage, call, extra=()):
        """The stage that takes over the work of `stage`."""
        new = Stage(
            self._name("C"), [*extra, *stage.extents], stage.reads, is_local="local" in call
        )
        if not self._step(f"{new.name} = {call}"):
            return None
        stage.reads = []
        return new

    def _rfactor(self, stage):
        loop = self.choose.pick([loop for loop in stage.loops if loop.reduces])
        if self.choose.chance(0.9):
            loop = self.choose.pick(self._split(stage, loop) or [loop])
        partial = self._new_stage(stage, f"s.rfactor({stage.name}, {loop.name})", [loop.extent])
        if partial:
            self._list_loops(stage)
            stage.loops[-1].extent = loop.extent
        return partial

    def _cache_reads(self, stage, depth):
        for source in stage.reads:
            site, spaces = None, [["shared"], ["local"], ["shared", "local"]]
            if not stage.loops or not self.choose.chance(0.3):
                continue
            caches = []
            for space in self.choose.pick(spaces):
                cache = Stage(
                    self._name("C"), [None] * self._ranks[source], [], is_local=space == "local"
                )
                read = caches[-1].name if caches else source
                if self._step(f'{cache.name} = s.cache_read({read}, "{space}", [{stage.name}])'):
                    caches.append(cache)
            for cache in reversed(caches):
                if self.choose.chance(0.97):
                    site = self._inside(cache, stage, depth + 1, below=site)
            if site and not site.role and self.choose.chance(0.3):
                slots = 1 + self.choose.below(4)
                if self._step(f"s[{stage.name}].pipeline({site.name}, {slots})"):
                    site.role = "pipeline"

    # Loops

    def _list_loops(self, stage):
        self._step(f"stage = s[{stage.name}]", required=True)
        handle = self._namespace["stage"]
        spatial = [Loop(self._name("a"), False, extent) for extent in stage.extents]
        reducing = [Loop(self._name("r"), True, None) for _ in handle.reduce_axes]
        for loops, member in ((spatial, "axes"), (reducing, "reduce_axes")):
            if loops:
                names = ", ".join(loop.name for loop in loops)
                self._step(f"[{names}] = s[{stage.name}].{member}")
        stage.loops = spatial + reducing

    def _split(self, stage, loop, factor=None):
        by_parts = factor is None and self.choose.chance(0.2)
        factor = factor or self.choose.pick(FACTORS)
        extents = [loop.extent and -(-loop.extent // factor), factor][:: -1 if by_parts else 1]
        parts = [Loop(self._name(loop.name[0]), loop.reduces, extent) for extent in extents]
        call = f"split({loop.name}, {'nparts' if by_parts else 'factor'}={factor})"
        if not self._step(f"{parts[0].name}, {parts[1].name} = s[{stage.name}].{call}"):
            return None
        at = stage.loops.index(loop)
        stage.loops[at : at + 1] = parts
        return parts

    def _reshape_loops(self, stage, steps):
        for _ in range(steps if stage.loops else 0):
            kind = self.choose.weighted({"split": 6, "fuse": 2, "reorder": 1})
            at = self.choose.below(len(stage.loops))
            if kind == "split":
                self._split(stage, stage.loops[at])
            elif kind == "reorder":
                self._reorder(stage, self.choose.shuffled(stage.loops))
            elif at > 0:
                outer, inner = stage.loops[at - 1 : at + 1]
                extent = outer.extent and inner.extent and outer.extent * inner.extent
                whole = Loop(self._name(outer.name[0]), outer.reduces, extent)
                if self._step(f"{whole.name} = s[{stage.name}].fuse({outer.name}, {inner.name})"):
                    stage.loops[at - 1 : at + 1] = [whole]

    def _reorder(self, stage, loops):
        names = ", ".join(loop.name for loop in loops)
        if loops != stage.loops and self._step(f"s[{stage.name}].reorder({names})"):
            stage.loops = loops

    def _give_role(self, stage, loop, step):
        call = f'bind({loop.name}, "{step}")' if "Idx" in step else f"{step}({loop.name})"
        if self._step(f"s[{stage.name}].{call}"):
            loop.role = "lanes" if step == "vectorize" else step
        return loop.role is not None

    def _tensorize(self, stage):
        reducing = [loop for loop in stage.loops if loop.reduces]
        parts = reducing and self._split(stage, reducing[-1], self.choose.pick([4, 4, 8, 16]))
        if parts and self._step(f's[{stage.name}].tensorize({parts[1].name}, "dp4a")'):
            parts[1].role = "lanes"
            stage.copies *= parts[1].extent

    def _bind(self, stage):
        blocks, threads, room = list("xyz"), list("xyz"), MOST_THREADS
        for loop in list(stage.loops):
            fits = bool(threads and loop.extent and loop.extent <= room)
            roles = {"serial": 3, "block": 0.02 if loop.reduces else 3, "thread": 3 * fits}
            role = None if loop.role else self.choose.weighted(roles)
            if role == "block" and blocks:
                self._give_role(
                    stage, loop, f"blockIdx.{blocks.pop(self.choose.below(len(blocks)))}"
                )
            elif role == "thread":
                thread = f"threadIdx.{threads.pop(self.choose.below(len(threads)))}"
                if self._give_role(stage, loop, thread):
                    stage.threads[thread] = loop.extent
                    room //= loop.extent

    def _order(self, stage):
        def rank(loop):
            return {"block": 0, "threa": 1, "lanes": 3}.get((loop.role or "")[:5], 2)

        if self.choose.chance(0.7):
            self._reorder(stage, sorted(stage.loops, key=rank))

    def _mark(self, stage):
        for position, loop in enumerate(reversed(stage.loops)):
            if loop.role or not loop.extent or loop.extent * stage.copies > MOST_COPIES:
                continue
            step = self.choose.weighted({"": 4, "unroll": 1, "vectorize": 0.5 if position else 5})
            if step and self._give_role(stage, loop, step):
                stage.copies *= loop.extent
