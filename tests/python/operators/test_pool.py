"""MaxPool, AveragePool and LpPool."""

from operator_table import Case, f16, f32, f64, i8, table, u8

WINDOWS = [
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 2], "strides": [1, 3], "pads": [2, 0, 1, 1]},
    {"kernel_shape": [3, 2], "dilations": [2, 3], "pads": [1, 0, 2, 0]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
    # The last window would start in the padding at some sizes.
    {"kernel_shape": [2, 2], "strides": [3, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [2, 3], "strides": [1, 2], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [2, 3], "strides": [2, 1], "auto_pad": "VALID"},
]
SIZES = [{"h": 7, "w": 9}, {"h": 8, "w": 10}, {"h": 24, "w": 35}]
TOO_SMALL = dict.fromkeys(["h=0", "h=1", "w=0", "w=1", "d=0", "d=1"], "the window does not fit")


def pool(op, data, window, **options):
    return Case(op, data, attrs=window, sizes=SIZES, refuses=TOO_SMALL, **options)


def image(kind=f32, channels=3):
    return kind("n", channels, "h", "w")


LINE = {"kernel_shape": [3], "strides": [2], "pads": [1, 0]}
VOLUME = {"kernel_shape": [2, 3, 2], "strides": [2, 1, 2], "pads": [0, 1, 1, 1, 0, 1]}

test_max_pool = table(
    [
        *(pool("MaxPool", image(channels=43), window) for window in WINDOWS),
        *(pool("MaxPool", image(), window, outputs=2) for window in WINDOWS),
        *(pool("MaxPool", image(kind, 70), WINDOWS[1]) for kind in (f16, f64, i8, u8)),
        pool("MaxPool", image(), WINDOWS[2] | {"storage_order": 1}, outputs=2),
        pool("MaxPool", f32("n", "c", "w"), LINE),
        *(
            pool("MaxPool", f32("n", 2, "d", "h", "w"), VOLUME | {"storage_order": order}, outputs=2)
            for order in (0, 1)
        ),
    ]
)

test_average_pool = table(
    [
        *(
            pool("AveragePool", image(channels=43), window | {"count_include_pad": include})
            for window in WINDOWS
            for include in (0, 1)
        ),
        pool("AveragePool", image(f16), WINDOWS[1]),
        pool("AveragePool", f32("n", "c", "w"), LINE),
        pool("AveragePool", f32("n", 9, "d", "h", "w"), VOLUME),
    ]
)

test_lp_pool = table(
    pool("LpPool", image(channels=11), window | {"p": p}) for window in WINDOWS[1:5] for p in (1, 2, 3)
)
