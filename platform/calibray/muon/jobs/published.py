"""What Masserano et al. (2022) found, on 886,716 Geant4 events of the default detector."""

LEVEL = 0.683
BOUNDS_GEV = (50.0, 8000.0)

# Figure 2, right: the median length in GeV of the sets, in 19 equal bins of the true energy.
# fmt: off
MEDIAN_LENGTHS = {
    "sum": (1763, 2769, 3184, 3253, 3286, 3312, 3318, 3343, 3343, 3374,
            3373, 3474, 3474, 3474, 3474, 3509, 3474, 3474, 3474),
    "features": (544, 1820, 2606, 2924, 2993, 3046, 3066, 3078, 3105, 3110,
                 3130, 3130, 3131, 3116, 3121, 3125, 3086, 3080, 3080),
    "cnn": (163, 447, 1661, 2456, 2661, 2729, 2784, 2821, 2865, 2851,
            2887, 2884, 2881, 2873, 2880, 2889, 2873, 2823, 2813),
}
# fmt: on
