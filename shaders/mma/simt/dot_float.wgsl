// A cell is one float.

fn accumulate(a: Sum, b: Sum, sum: Sum) -> Sum { return fma(a, b, sum); }
