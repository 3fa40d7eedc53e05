// A cell is a word of 8- or 4-bit integers along K, multiplied as vectors of four.

// The field of each byte that lies `above` bits below the byte's top.
fn fields(word: i32, above: u32, is_signed: bool) -> vec4<i32> {
    let extended = (vec4(word) << (vec4(0u, 8u, 16u, 24u) + above)) >> vec4(32u - A_BITS);
    return select(extended & vec4((1 << A_BITS) - 1), extended, is_signed);
}

fn accumulate(a: i32, b: i32, sum: i32) -> i32 {
    let high = sum + dot(fields(a, 0u, A_SIGNED), fields(b, 0u, B_SIGNED));
    if A_BITS == 8u {
        return high;
    }
    return high + dot(fields(a, 4u, A_SIGNED), fields(b, 4u, B_SIGNED));
}
