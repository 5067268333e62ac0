"""Fits y = 3x by gradient descent, and prints the loss that a learning rate ends with."""

import sys

rate = float(sys.argv[1])
points = [(x / 10, 3 * x / 10) for x in range(20)]
weight = 0.0
for _ in range(20):
    weight -= rate * sum(2 * (weight * x - y) * x for x, y in points) / len(points)
print(f"loss={sum((weight * x - y) ** 2 for x, y in points) / len(points):.6f} rate={rate}")
