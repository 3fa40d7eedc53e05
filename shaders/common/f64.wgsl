// What the other files need for f64. WGSL cannot reach its bits, so it is stored as itself, and
// SPIR-V has no exp for it.

fn field_f64(word: f64, index: u32, bits: u32) -> f64 { return word; }
// The condition depends on the value, as selects on one condition would be merged.
fn settled_f64(v: vec4<f64>) -> vec4<f64> {
    return select(v, -v, (v > vec4(0.0lf)) & vec4(params.zero != 0u));
}

fn is_nan_f64(v: vec4<f64>) -> vec4<bool> { return is_nan_f32(vec4<f32>(v)); }

fn decode_f64(value: vec4<f64>) -> vec4<f64> { return value; }
fn encode_f64(value: vec4<f64>) -> vec4<f64> { return value; }
fn f64_to_f32(v: vec4<f64>) -> vec4<f32> { return vec4<f32>(v); }

// Passing through `params.zero` keeps the compiler from cancelling this with a narrowing.
fn f32_to_f64(v: vec4<f32>) -> vec4<f64> {
    return vec4<f64>(decode_f32(encode_f32(v) | vec4(params.zero)));
}

fn chop_f64_to_f32(v: vec4<f64>) -> vec4<f32> {
    let near = vec4<f32>(v);
    let overshot = (abs(f32_to_f64(near)) > abs(v)) & !is_nan_f32(near);
    return decode_f32(encode_f32(near) - ones(overshot));
}

// Sets the last bit if inexact, so that rounding on to a narrower float is like rounding once.
fn narrow_f64(v: vec4<f64>) -> vec4<f32> {
    let chopped = chop_f64_to_f32(v);
    return decode_f32(encode_f32(chopped) | ones(f32_to_f64(chopped) != v));
}

// To nearest even. On lavapipe, the built-in `round` gets the ties of f64 wrong.
fn round_f64(v: vec4<f64>) -> vec4<f64> {
    let low = floor(v);
    let odd = low != 2.0lf * floor(0.5lf * low);
    let up = (v - low > vec4(0.5lf)) | ((v - low == vec4(0.5lf)) & odd);
    return select(low, low + 1.0lf, up);
}

// To nearest even, saturating. NaN gives 0.
fn f64_to_i32(v: vec4<f64>) -> vec4<i32> {
    let whole = clamp(round_f64(v), vec4(-2147483648.0lf), vec4(2147483647.0lf));
    return select(vec4<i32>(whole), vec4(0), is_nan_f64(v));
}

// exp(-v) for v ≥ 0, as 2^-n·exp(r) with |r| ≤ ln 2 / 2.
fn decay_f64(v: vec4<f64>) -> vec4<f64> {
    let n = round_f64(min(v, vec4(746.0lf)) * 1.4426950408889634lf);
    // ln 2 in two parts, the first short enough to multiply exactly.
    let r = mul_f64(vec4(1.0lf), n * 0.693147180369123816490lf - v) + n * 1.90821492927058770e-10lf;
    var power = vec4(1.0lf);
    for (var term = 14; term > 0; term--) {
        power = 1.0lf + power * r / f64(term);
    }
    var factor = 0.5lf;
    for (var bit = 1u; bit <= 1024u; bit *= 2u) {
        power = select(power, power * factor, (vec4<u32>(n) & vec4(bit)) != vec4(0u));
        factor *= factor;
    }
    return select(power, vec4(0.0lf), v > vec4(745.0lf));
}

// As a square, so that no step leaves the range before the result does.
fn exp_f64(v: vec4<f64>) -> vec4<f64> {
    let decayed = decay_f64(0.5lf * abs(v));
    let root = select(1.0lf / decayed, decayed, v < vec4(0.0lf));
    return or_nan_f64(root * root, v);
}

// For z ≥ 0: a series of positive terms for erf near zero, Laplace's continued fraction beyond.
fn erfc_f64(z: vec4<f64>) -> vec4<f64> {
    let near = min(z, vec4(1.5lf));
    let far = max(z, vec4(1.5lf));
    var series = vec4(1.0lf);
    for (var odd = 61; odd > 1; odd -= 2) {
        series = 1.0lf + series * 2.0lf * near * near / f64(odd);
    }
    var fraction = far;
    for (var term = 100; term > 0; term--) {
        fraction = far + 0.5lf * f64(term) / fraction;
    }
    let scale = decay_f64(z * z) * 0.5641895835477563lf;
    return select(scale / fraction, 1.0lf - 2.0lf * scale * near * series, z < vec4(1.5lf));
}
