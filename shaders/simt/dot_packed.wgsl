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

fn accumulate(a: i32, b: i32, sum: i32) -> i32 { return sum + byte_dot(u32(a), u32(b)); }
