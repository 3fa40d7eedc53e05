// Follows a kernel's text, and hands the kernel to the runtime.
#pragma once

template <typename First, typename... Maps> constexpr unsigned bytes_of(void (*)(First, Maps...)) {
    return sizeof(First);
}

const unsigned emulator::PARAMS_BYTES = bytes_of(warptile), emulator::MOST_THREADS = LAUNCH_BOUND;

// Only Hopper's kernel takes tensor maps.
template <typename First, typename... Maps>
void call(void (*kernel)(First, Maps...), const void *params, [[maybe_unused]] const void *maps) {
    kernel(*static_cast<const First *>(params), *static_cast<const Maps *>(maps)...);
}

void emulator::run_kernel(const void *params, const void *maps) { call(warptile, params, maps); }
