from operator_table import Case, boolean, f32, feed, i64, table

SIZE = "d = Shape(x)  zero = Constant<value = int64 {0}>()  n = Gather(d, zero)"
YES = "yes = Constant<value = bool {1}>()"
ONE = "one = Constant<value = int64 {1}>()"

test_if = table([
    Case(f"""(float[n, 3] x) => (float[?, ?] y) {{
        {SIZE}  four = Constant<value = int64 {{4}}>()  big = Greater(n, four)
        y = If(big) <then_branch = t () => (float[?, ?] a) {{ a = Concat<axis = 0>(x, x) }},
                     else_branch = e () => (float[?, ?] b) {{ b = Transpose(x) }}>
    }}""", sizes=[{"n": 2}, {"n": 5}], id="sizes-decide"),
    Case("""(bool c, float[n, 3] x) => (float[?, ?] y) {
        r = If(c) <then_branch = t () => (float[?, ?] a) { a = Relu(x) },
                   else_branch = e () => (float[?, ?] b) { b = Identity(x) }>
        y = Neg(r)
    }""", sizes=[{"n": n} for n in range(2, 8)], id="data-decides-one-shape"),
    Case("""(bool c, float[n, 3] x) => (float[?, ?] y) {
        r = If(c) <then_branch = t () => (float[?, ?] a) { a = Concat<axis = 0>(x, x) },
                   else_branch = e () => (float[?, ?] b) { b = Neg(x) }>
        y = Concat<axis = 0>(r, x)
    }""", sizes=[{"n": n} for n in range(2, 8)], unknown_dims=True, id="data-decides-the-size"),
    Case(f"""(float[n, 3] x) => (y) {{
        {SIZE}  {ONE}  single = Equal(n, one)  axes = Constant<value = int64[1] {{0}}>()
        r = If(single) <then_branch = t () => (a) {{ a = Squeeze(x, axes) }},
                        else_branch = e () => (b) {{ b = Identity(x) }}>
        y = Softmax(r)
    }}""", unknown_dims=True, id="ranks-differ"),
    Case(f"""(float[n, 3] x) => (float[?, ?] y) {{
        {YES}
        y = If(yes) <then_branch = t () => (float[?, ?] a) {{
                        a = If(yes) <then_branch = tt () => (float[?, ?] aa) {{ aa = Transpose(x) }},
                                     else_branch = te () => (float[?, ?] ab) {{ ab = Neg(x) }}>
                     }},
                     else_branch = e () => (float[?, ?] b) {{ b = Relu(x) }}>
    }}""", id="constant-nested"),
])  # fmt: skip

test_loop = table([
    Case(f"""(float[n, 3] x) => (float[?, ?] grown, float[?, ?, ?] steps) {{
        {SIZE}  {YES}
        grown, steps = Loop(n, yes, x) <body = b (int64 i, bool c, float[?, ?] acc)
            => (bool more, float[?, ?] next, float[?, 3] step) {{
          more = Identity(c)  next = Concat<axis = 0>(acc, x)  step = Relu(x)
        }}>
    }}""", id="grows-by-a-fixed-amount"),
    Case(f"""(float[n] x) => (float[?] y) {{
        {SIZE}  {YES}
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[?] acc) => (bool more, float[?] next) {{
          more = Identity(c)  next = Concat<axis = 0>(acc, acc)
        }}>
    }}""", unknown_dims=True, id="doubles"),
    Case(f"""(float[n, m] x) => (float[?, ?] y) {{
        {SIZE}  {YES}
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[?, ?] acc) => (bool more, float[?, ?] next) {{
          more = Identity(c)  next = Transpose(acc)
        }}>
    }}""", sizes=[{"n": 2}, {"n": 3}], unknown_dims=True, id="alternates"),
    Case(f"""(float[n] x) => (y) {{
        {SIZE}  {YES}  axes = Constant<value = int64[1] {{0}}>()
        r = Loop(n, yes, x) <body = b (int64 i, bool c, acc) => (bool more, next) {{
          more = Identity(c)  next = Unsqueeze(acc, axes)
        }}>
        y = Neg(r)
    }}""", unknown_dims=True, reference=lambda x: -x.reshape((1,) * len(x) + x.shape), id="rank-grows"),
    Case(f"""(float[n, 2] x) => (int64 count, float[?, ?] rows) {{
        {SIZE}  {ONE}  go = Less(zero, n)
        count, rows = Loop("", go, zero) <body = b (int64 i, bool c, int64 k)
            => (bool more, int64 next, float[2] row) {{
          row = Gather(x, k)  next = Add(k, one)  more = Less(next, n)
        }}>
    }}""", id="while-with-a-counter"),
    Case(f"""(float x) => (float last, float[?] all) {{
        {YES}  limit = Constant<value = float {{40}}>()
        last, all = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool more, float w, float s) {{
          w = Add(v, v)  s = Identity(w)  more = Less(w, limit)
        }}>
    }}""", x=f32(lo=0.1, hi=3), unknown_dims=True, id="data-decides-the-trips"),
    Case(f"""(float[n, 2] x) => (float[?, ?] y) {{
        {SIZE}  {YES}
        y = Loop(n, yes, x) <body = outer (int64 i, bool c, float[?, ?] a) => (bool more, float[?, ?] a2) {{
          more = Identity(c)
          a2 = Loop(n, yes, a) <body = inner (int64 j, bool e, float[?, ?] b) => (bool on, float[?, ?] b2) {{
            on = Identity(e)  b2 = Concat<axis = 0>(b, x)
          }}>
        }}>
    }}""", id="nested"),
    Case(f"""(float[n, 2] x) => (float[?, ?] y) {{
        {SIZE}  {YES}  empty = SequenceEmpty()
        rows = Loop(n, yes, empty) <body = b (int64 i, bool c, seq(float[?]) s)
            => (bool more, seq(float[?]) t) {{
          more = Identity(c)  row = Gather(x, i)  t = SequenceInsert(s, row)
        }}>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(rows)
    }}""", id="fills-a-sequence"),
    Case(f"""(int64 trips, float[n] x) => (float[?] y) {{
        {YES}
        y = Loop(trips, yes, x) <body = b (int64 i, bool c, float[?] acc) => (bool more, float[?] next) {{
          more = Identity(c)  next = Concat<axis = 0>(acc, x)
        }}>
    }}""", trips=i64(lo=-1, hi=5), sizes=[{"n": n} for n in range(2, 7)], unknown_dims=True, id="fed-trips"),
])  # fmt: skip

EMPTY_SCANS = dict.fromkeys(["n=0", "m=0"], "ONNX Runtime dies of a division by zero")
SCAN_BODY = """body = b (float[?] s, float[?] row) => (float[?] t, float[?] out) {
    t = Add(s, row)  out = Mul(t, row)
}"""

test_scan = table([
    Case(f"""(float[m] start, float[n, m] x) => (float[?] total, float[?, ?] y) {{
        total, y = Scan<num_scan_inputs = 1, {SCAN_BODY}>(start, x)
    }}""", skip=EMPTY_SCANS, id="sum"),
    Case(f"""(float[m] start, float[m, n] x) => (float[?] total, float[?, ?] y) {{
        total, y = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                        scan_output_axes = [1], scan_output_directions = [1], {SCAN_BODY}>(start, x)
    }}""", skip=EMPTY_SCANS, id="axes-and-directions"),
])  # fmt: skip

test_sequences = table([
    Case("s = SequenceConstruct(a, b)  y = SequenceAt(s, at)", a=f32("n"), b=f32("m"), at=-1),
    Case("s = SequenceConstruct(a, b)  y = SequenceAt(s, at)", a=f32("n"), b=f32("n"), at=feed(1)),
    Case("s = SequenceConstruct(a, b)  y = SequenceAt(s, at)", a=f32("n"), b=f32("m"), at=feed(-2),
         unknown_dims=True),
    Case("s = SequenceConstruct(a, b)  t = SequenceInsert(s, c, at)  y = ConcatFromSequence<axis = 0>(t)",
         a=f32("n", 2), b=f32("m", 2), c=f32(1, 2), at=1),
    Case("s = SequenceConstruct(a, b)  t = SequenceInsert(s, a, at)  y = ConcatFromSequence<axis = -1>(t)",
         a=f32("n", 2), b=f32("n", 2), at=feed(-1)),
    Case("s = SequenceConstruct(a, b, a)  t = SequenceErase(s, at)  y = ConcatFromSequence<axis = 0>(t)",
         a=f32("n"), b=f32("m"), at=0),
    Case("s = SplitToSequence<axis = 1>(x)  y = SequenceLength(s)", x=f32(2, "n")),
    Case("s = SplitToSequence<keepdims = 0>(x)  y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
         x=f32("n", 4)),
    Case("s = SplitToSequence<keepdims = 0>(x)  y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
         x=f32(3, "n")),
    Case("s = SplitToSequence<axis = 1>(x, size)  y = SequenceAt(s, at)", x=f32("n", 7), size=3, at=2),
    Case("s = SplitToSequence(x, size)  y = SequenceAt(s, at)", x=f32("n", 2), size=2, at=-1,
         unknown_dims=True),
    Case("s = SplitToSequence<axis = 1>(x, parts)  y = SequenceAt(s, at)", x=f32("n", 7),
         parts=[2, 0, 5], at=2),
    Case("""s = SplitToSequence(x)
            t = SequenceMap<body = b (float[?, ?] item, float[?] other) => (float[?, ?] sum) {
              sum = Add(item, other)
            }>(s, z)
            y = ConcatFromSequence<axis = 0>(t)""", x=f32("n", "m"), z=f32("m"), id="SequenceMap"),
])  # fmt: skip

test_optionals = table([
    Case("o = Optional(x)  y = OptionalGetElement(o)", x=f32("n", 2)),
    Case("o = Optional(x)  y = OptionalHasElement(o)", x=boolean("n")),
])  # fmt: skip
