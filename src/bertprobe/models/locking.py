"""One lock for each network, so that the temporary hooks of one thread never act on another thread's forward pass."""

from threading import Lock, RLock
from weakref import WeakKeyDictionary

from torch import nn

# Not an attribute of the network, which must stay copyable and picklable.
_network_locks: "WeakKeyDictionary[nn.Module, RLock]" = WeakKeyDictionary()
_registry_lock = Lock()


def get_network_lock(network: nn.Module) -> RLock:
    """Return the reentrant lock to hold around a forward pass of `network`, and while its hooks or settings change."""
    with _registry_lock:
        return _network_locks.setdefault(network, RLock())
