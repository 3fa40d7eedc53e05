// Arithmetic types. NVRTC ships no headers, so no kernel includes one.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;

// N values in registers that move to and from memory in the widest accesses they can.
template <typename T, u32 N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
    T at[N];
};

// A run of N numbers: their real parts, and then any imaginary ones.
template <typename T, u32 N, u32 COUNT> struct Parts {
    Vector<T, N> parts[COUNT];
};

template <bool CONDITION, typename Then, typename Else> struct Choose {
    using Type = Then;
};
template <typename Then, typename Else> struct Choose<false, Then, Else> {
    using Type = Else;
};
