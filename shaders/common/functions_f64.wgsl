// What `functions.wgsl` needs for f64.

const SERIES_f64 = 18;

// v - n·π/2. The leading parts of π/2 have 23 bits, so their products are exact up to n = 2³⁰.
fn less_quarter_turns_f64(v: vec4<f64>, n: vec4<f64>) -> vec4<f64> {
    var r = v;
    r = sub_f64(r, mul_f64(n, vec4(1.570796251296997lf)));
    r = sub_f64(r, mul_f64(n, vec4(7.549789415861596e-08lf)));
    r = sub_f64(r, mul_f64(n, vec4(5.390302529957765e-15lf)));
    r = sub_f64(r, mul_f64(n, vec4(3.2820035428735005e-22lf)));
    return r;
}

// As n·ln 2 + 2·atanh((m - 1) / (m + 1)), where v = m·2^n and m is within √2 of 1.
fn ln_f64(v: vec4<f64>) -> vec4<f64> {
    var m = v;
    var n = vec4(0.0lf);
    // Steps of 2^512 three times, for the subnormals, and then of 2^256, 2^128 and so on.
    for (var step = 11; step >= 0; step--) {
        var factor = 2.0lf;
        var exponent = 1.0lf;
        for (var i = 0; i < min(step, 9); i++) {
            factor *= factor;
            exponent *= 2.0lf;
        }
        let down = m >= vec4(0.7071067811865476lf * factor);
        let up = m < vec4(1.4142135623730951lf / factor);
        m *= select(select(vec4(1.0lf), vec4(factor), up), vec4(1.0lf / factor), down);
        n += select(select(vec4(0.0lf), vec4(-exponent), up), vec4(exponent), down);
    }
    let z = (m - 1.0lf) / (m + 1.0lf);
    var series = vec4(0.0lf);
    for (var odd = 23; odd > 0; odd -= 2) {
        series = 1.0lf / f64(odd) + z * z * series;
    }
    // For zero, a negative number and infinity, f32's logarithm is right.
    let is_plain = (v > vec4(0.0lf)) & (m < vec4(2.0lf));
    let rare = f32_to_f64(log(vec4<f32>(m)));
    return or_nan_f64(select(rare, n * 0.6931471805599453lf + 2.0lf * z * series, is_plain), v);
}
