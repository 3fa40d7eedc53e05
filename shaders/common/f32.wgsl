// What `floating.wgsl` needs for f32.

// The compiler cannot know that `params.zero` is 0. Integer steps are the same in any order.
fn settled_f32(v: vec4<f32>) -> vec4<f32> { return decode_f32(encode_f32(v) | vec4(params.zero)); }
fn settled_i32(v: vec4<i32>) -> vec4<i32> { return v; }

fn is_nan_i32(v: vec4<i32>) -> vec4<bool> { return vec4(false); }

// To nearest even, saturating. NaN gives 0.
fn f32_to_i32(v: vec4<f32>) -> vec4<i32> {
    let whole = vec4<i32>(clamp(round(v), vec4(-0x1p31f), vec4(0x1.fffffep30f)));
    return select(select(whole, vec4(0x7fffffff), v >= vec4(0x1p31f)), vec4(0), is_nan_f32(v));
}

fn masked_f32(mask: vec4<i32>, v: vec4<f32>) -> vec4<f32> {
    return decode_f32(encode_f32(v) & bitcast<vec4<u32>>(mask));
}

fn exp_f32(v: vec4<f32>) -> vec4<f32> { return or_nan_f32(exp(v), v); }

// exp(-v) for v ≥ 0.
fn decay_f32(v: vec4<f32>) -> vec4<f32> {
    return select(exp(-v), vec4(0.0), v > vec4(104.0));
}

// For z ≥ 0. The polynomial is a fit of erfc(z)·exp(z²)/t, good to 6e-8 wherever erfc is not zero.
fn erfc_f32(z: vec4<f32>) -> vec4<f32> {
    let t = 2.0 / (2.0 + z);
    let high = ((-0.0601549399 * t + 0.289665938) * t - 0.497271856) * t + 0.289005094;
    let middle = ((high * t - 0.0337246134) * t + 0.205492797) * t + 0.242447362;
    return ((middle * t + 0.282458039) * t + 0.28208213) * t * decay_f32(z * z);
}
