"""Whether a function's caller can still get at an object."""

import gc
from collections import deque
from types import FunctionType, ModuleType

_OBJECTS_LOOKED_AT = 20_000


def can_reach(start: object, target: object, not_through: tuple[type, ...]) -> bool:
    """Search from `start`, but not into modules, classes or a function's globals."""
    seen, queue = {id(start)}, deque([start])
    for _ in range(_OBJECTS_LOOKED_AT):
        if not queue:
            break
        holder = queue.popleft()
        if holder is target:
            return True
        if isinstance(holder, FunctionType):
            held: list[object] = list(holder.__closure__ or ())
        else:
            held = gc.get_referents(holder)
        for item in held:
            is_new = gc.is_tracked(item) and id(item) not in seen
            if is_new and not issubclass(type(item), (type, ModuleType, *not_through)):
                seen.add(id(item))
                if not (type(item) is dict and "__builtins__" in item):
                    queue.append(item)
    return False
