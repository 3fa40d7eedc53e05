// The operations of an epilogue expression that every arithmetic type has.

// `settled_ty` hides a result from the compiler, which would otherwise fuse or reorder these steps.
fn add_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<ty> { return settled_ty(a + b); }
fn sub_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<ty> { return settled_ty(a - b); }
fn mul_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<ty> { return settled_ty(a * b); }

fn neg_ty(v: vec4<ty>) -> vec4<ty> { return -v; }
fn abs_ty(v: vec4<ty>) -> vec4<ty> { return abs(v); }

// `min`, `max` and `clamp` may drop a NaN, and a compiler may make those of a comparison, or turn
// one around. Only a test of the bits is safe.
fn or_nan_ty(result: vec4<ty>, input: vec4<ty>) -> vec4<ty> {
    return select(result, input, is_nan_ty(input));
}

fn compared_ty(holds: vec4<bool>, a: vec4<ty>, b: vec4<ty>) -> vec4<i32> {
    return vec4<i32>(ones(holds & !(is_nan_ty(a) | is_nan_ty(b))));
}

fn less_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<i32> { return compared_ty(a < b, a, b); }
fn less_equal_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<i32> { return compared_ty(a <= b, a, b); }
fn equal_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<i32> { return compared_ty(a == b, a, b); }

fn select_ty(flag: vec4<i32>, then: vec4<ty>, otherwise: vec4<ty>) -> vec4<ty> {
    return select(otherwise, then, flag != vec4(0));
}

fn relu_ty(v: vec4<ty>) -> vec4<ty> {
    return select(v, vec4<ty>(), (v < vec4<ty>()) & !is_nan_ty(v));
}
