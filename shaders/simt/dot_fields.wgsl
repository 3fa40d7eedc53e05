// A cell is a word of 8- or 4-bit integers along K, multiplied one field at a time.

fn field(words: vec4<i32>, e: u32, is_signed: bool) -> vec4<i32> {
    let extended = (words << vec4(32u - (e + 1u) * A_BITS)) >> vec4(32u - A_BITS);
    return select(extended & vec4((1 << A_BITS) - 1), extended, is_signed);
}

fn accumulate(a: i32, b: vec4<i32>, sums: vec4<i32>) -> vec4<i32> {
    var total = sums;
    // unroll
    for (var e = 0u; e < CELL; e++) {
        total += field(vec4(a), e, A_SIGNED) * field(b, e, B_SIGNED);
    }
    return total;
}
