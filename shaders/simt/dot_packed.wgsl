// A cell is four 8-bit integers along K, multiplied by one instruction.

// There is no mixed form, but a signed byte is its unsigned self with the top bit flipped, less 128.
fn mixed_dot(signed_bytes: u32, bytes: u32) -> i32 {
    const TOP_BITS = 0x80808080u;
    return i32(dot4U8Packed(signed_bytes ^ TOP_BITS, bytes)) - i32(dot4U8Packed(TOP_BITS, bytes));
}

fn byte_dot(a: u32, b: u32) -> i32 {
    if A_SIGNED && B_SIGNED {
        return dot4I8Packed(a, b);
    } else if A_SIGNED {
        return mixed_dot(a, b);
    } else if B_SIGNED {
        return mixed_dot(b, a);
    }
    return i32(dot4U8Packed(a, b));
}

fn accumulate(cell: i32, cells_of_b: vec4<i32>, sums: vec4<i32>) -> vec4<i32> {
    let a = bitcast<u32>(cell);
    let b = bitcast<vec4<u32>>(cells_of_b);
    return sums + vec4(byte_dot(a, b.x), byte_dot(a, b.y), byte_dot(a, b.z), byte_dot(a, b.w));
}
