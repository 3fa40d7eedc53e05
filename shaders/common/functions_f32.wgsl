// What `functions.wgsl` needs for f32.

const SERIES_f32 = 10;

// v - n·π/2. The leading parts of π/2 have 8 bits, so their products are exact up to n = 2¹⁶.
fn less_quarter_turns_f32(v: vec4<f32>, n: vec4<f32>) -> vec4<f32> {
    var r = v;
    r = sub_f32(r, mul_f32(n, vec4(1.5703125)));
    r = sub_f32(r, mul_f32(n, vec4(0.000484466552734375)));
    r = add_f32(r, mul_f32(n, vec4(6.407499313354492e-07)));
    r = sub_f32(r, mul_f32(n, vec4(9.92093629470503e-10)));
    return r;
}

fn ln_f32(v: vec4<f32>) -> vec4<f32> { return or_nan_f32(log(v), v); }
