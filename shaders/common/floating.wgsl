// The operations of an epilogue expression on either float type. The activations stay finite,
// and keep a NaN.

fn i32_to_ty(v: vec4<i32>) -> vec4<ty> { return vec4<ty>(v); }
fn div_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<ty> { return a / b; }
fn sqrt_ty(v: vec4<ty>) -> vec4<ty> { return sqrt(v); }
fn trunc_ty(v: vec4<ty>) -> vec4<ty> { return select(floor(v), -floor(-v), v < vec4<ty>()); }

// exp(-|v|) cannot overflow, and keeps the relative accuracy of the lower tail.
fn logistic_ty(v: vec4<ty>) -> vec4<ty> {
    let e = decay_ty(abs(v));
    return select(e, vec4<ty>(1), v >= vec4<ty>()) / (1 + e);
}

fn sigmoid_ty(v: vec4<ty>) -> vec4<ty> { return or_nan_ty(logistic_ty(v), v); }

// Every gate is shut long before -800, and must then give zero even for an infinite input.
fn gated_ty(v: vec4<ty>, gate: vec4<ty>) -> vec4<ty> {
    return or_nan_ty(max(v, vec4<ty>(-800)) * gate, v);
}

fn silu_ty(v: vec4<ty>) -> vec4<ty> { return gated_ty(v, logistic_ty(v)); }

fn gelu_ty(v: vec4<ty>) -> vec4<ty> {
    let tail = 0.5 * erfc_ty(min(abs(v), vec4<ty>(40)) * 0.7071067811865476);
    return gated_ty(v, select(tail, 1 - tail, v >= vec4<ty>()));
}

// (1 + tanh u) / 2 is sigmoid(2u), which does not cancel.
fn gelu_tanh_ty(v: vec4<ty>) -> vec4<ty> {
    let near = clamp(v, vec4<ty>(-40), vec4<ty>(40));
    return gated_ty(v, logistic_ty(1.5957691216057308 * near * (1 + 0.044715 * near * near)));
}

// The built-in tanh overflows to NaN on some drivers.
fn tanh_ty(v: vec4<ty>) -> vec4<ty> {
    let e = decay_ty(2 * abs(v));
    let far = (1 - e) / (1 + e);
    // Near zero that cancels: use Lambert's continued fraction.
    let square = min(v * v, vec4<ty>(1));
    var denominator = vec4<ty>(15);
    for (var odd = 13; odd > 0; odd -= 2) {
        denominator = ty(odd) + square / denominator;
    }
    let signed_far = select(far, -far, v < vec4<ty>());
    return or_nan_ty(select(signed_far, v / denominator, square < vec4<ty>(0.16)), v);
}
