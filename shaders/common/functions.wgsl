// The sine, the cosine and powers, in either float type. WGSL's own sine is good to only 2⁻¹¹, and
// only up to π, and its power takes no negative base.

// 1 - square / (2·3)·(1 - square / (4·5)·(…)) for an odd `last` factor, and from 1·2 for an even one.
fn series_ty(square: vec4<ty>, last: i32) -> vec4<ty> {
    var sum = vec4<ty>(1);
    for (var k = last; k > 1; k -= 2) {
        sum = 1 - square * (1 / ty(k * (k - 1))) * sum;
    }
    return sum;
}

// The sine of v and so many quarter turns.
fn turned_sin_ty(v: vec4<ty>, turns: ty) -> vec4<ty> {
    let n = floor(v * 0.6366197723675814 + 0.5);
    // It is NaN for an infinite angle too.
    let rest = less_quarter_turns_ty(v, n);
    let r = clamp(rest, vec4<ty>(-1), vec4<ty>(1));
    let quadrant = n + turns - 4 * floor((n + turns) * 0.25);
    let is_odd = (quadrant == vec4<ty>(1)) | (quadrant == vec4<ty>(3));
    let size = select(r * series_ty(r * r, SERIES_ty + 1), series_ty(r * r, SERIES_ty), is_odd);
    return or_nan_ty(or_nan_ty(select(size, -size, quadrant >= vec4<ty>(2)), rest), v);
}

fn sin_ty(v: vec4<ty>) -> vec4<ty> { return turned_sin_ty(v, 0); }
fn cos_ty(v: vec4<ty>) -> vec4<ty> { return turned_sin_ty(v, 1); }

fn pow_ty(a: vec4<ty>, b: vec4<ty>) -> vec4<ty> {
    let is_whole = floor(b) == b;
    // A fraction keeps a negative base, whose logarithm is NaN.
    let size = exp_ty(b * ln_ty(select(a, abs(a), is_whole)));
    let is_negative = (a < vec4<ty>()) & is_whole & (2 * floor(0.5 * b) != b);
    let power = select(size, -size, is_negative);
    let vanishes = (equal_ty(a, vec4<ty>()) & less_ty(vec4<ty>(), b)) != vec4(0);
    let is_one = (equal_ty(b, vec4<ty>()) | equal_ty(a, vec4<ty>(1))) != vec4(0);
    return select(select(power, vec4<ty>(), vanishes), vec4<ty>(1), is_one);
}
