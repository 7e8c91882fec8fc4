import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmf.numerics.compiled import COMPILATIONS_PER_COUNT, MapWatcher, maps


def test_the_caches_are_emptied_at_half_the_limit_and_not_again_for_maps_that_stay(monkeypatch):
    watcher, cleared = MapWatcher(1000), []
    for count in (400, 600, 600, 790, 810):
        monkeypatch.setattr("jaxmf.numerics.compiled.maps", lambda count=count: count)
        monkeypatch.setattr(jax, "clear_caches", lambda count=count: cleared.append(count))
        for _ in range(COMPILATIONS_PER_COUNT):
            watcher("/jax/core/compile/backend_compile_duration", 0.1)
    assert cleared == [600, 810]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or jax.default_backend() != "cpu", reason="a limit of Linux's")
def test_a_long_loop_over_sizes_stays_below_the_limit_on_memory_maps():
    function = jax.jit(lambda x: jnp.sin(x).sum() + jnp.cumsum(x)[-1])

    def growth(sizes):
        def one(size):
            assert function(np.zeros(size, np.float32)) == 0
            return maps() - before

        before = maps()
        with ThreadPoolExecutor(2) as pool:
            return max(pool.map(one, sizes))

    growth(range(20, 22))
    jax.clear_caches()
    room = growth(range(30, 50))
    jax.clear_caches()
    watcher = MapWatcher(maps() + room)
    jax.monitoring.register_event_duration_secs_listener(watcher)
    try:
        assert growth(range(50, 82)) < room
    finally:
        jax.monitoring.unregister_event_duration_listener(watcher)
