// Follows a kernel's text, and hands the kernel to the runtime.
#pragma once

const unsigned emulator::PARAMS_BYTES = sizeof(Params), emulator::MOST_THREADS = LAUNCH_BOUND;

void emulator::run_kernel(const void *params) { warptile(*static_cast<const Params *>(params)); }
