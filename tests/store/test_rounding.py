import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from lscnet_jax.store.rounding import restore_table, round_table

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=19)


@given(arrays(np.float32, SHAPES, elements=st.floats(-100, 100, width=32)))
def test_a_table_comes_back_within_half_a_level_of_each_column(table):
    restored = restore_table(round_table(table))
    assert restored.shape == table.shape and restored.dtype == np.float32
    assert (abs(restored - table) <= np.ptp(table, axis=0) / 30 + 1e-4).all()
