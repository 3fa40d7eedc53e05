// A cell is one float.

fn accumulate(a: Sum, b: vec4<Sum>, sums: vec4<Sum>) -> vec4<Sum> { return fma(vec4(a), b, sums); }
