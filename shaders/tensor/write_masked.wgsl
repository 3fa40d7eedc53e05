// Elements narrower than a word. The rest of the word may be another thread's, or not ours at all.

fn x_read(word: u32) -> u32 { return atomicLoad(&x_data[word]); }

fn x_write(index: u32, bits: u32) {
    let shift = index % X_PER_WORD * X_BITS;
    atomicAnd(&x_data[index / X_PER_WORD], ~(((1u << X_BITS) - 1u) << shift));
    atomicOr(&x_data[index / X_PER_WORD], bits << shift);
}
