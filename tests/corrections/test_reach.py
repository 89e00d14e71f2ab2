import numpy as np
from skimage.graph import MCP_Geometric

from monai_cylindrical.corrections.reach import geodesic_distance


def test_it_agrees_with_dijkstra_in_even_tissue_and_around_a_wall():
    spacing_mm, source = np.array([2.0, 3.0, 5.0]), (4, 9, 3)
    cost = np.ones((20, 17, 9), np.float32)
    for wall in (1, 1e6):
        cost[10, 3:] = wall
        expected, _ = MCP_Geometric(cost, sampling=spacing_mm.tolist()).find_costs([source])
        assert np.allclose(geodesic_distance(cost, source, spacing_mm)[cost == 1], expected[cost == 1], rtol=0.03)
