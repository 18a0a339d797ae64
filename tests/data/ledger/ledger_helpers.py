def weigh(x, weights):
    return x * (2 * weights)
