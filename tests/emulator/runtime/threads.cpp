// A block's threads are fibers. Each runs until it must wait for its warp or its block, and a warp
// goes all the way to its next barrier before the next warp starts.

// Fortified builds take a jump to another stack for an error; macOS hides ucontext by default.
#undef _FORTIFY_SOURCE
#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#endif
#include <cstdlib>
#include <setjmp.h>
#include <ucontext.h>

#include "runtime.h"

namespace emulator {
namespace {

constexpr std::size_t STACK_BYTES = 256 << 10;
constexpr unsigned MOST_FIBERS = 1024;

enum class Stop { instruction, barrier, end };

struct Fiber {
    jmp_buf resume;
    bool started;
    Stop stop;
    WarpInstruction instruction;
};

Place here;
const void *kernel_params;
jmp_buf scheduler;
Fiber fibers[MOST_FIBERS];
// Only one warp is ever between barriers.
Operands operands_of[LANES];

// swapcontext makes a system call every time, so ucontext only gives each fiber its stack.
__attribute__((noinline)) void yield(Stop stop) {
    Fiber &fiber = fibers[here.thread];
    fiber.stop = stop;
    if (_setjmp(fiber.resume) == 0) _longjmp(scheduler, 1);
}

[[noreturn]] void run_blocks() {
    for (;;) {
        run_kernel(kernel_params);
        yield(Stop::end);
    }
}

__attribute__((noinline)) void start_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = std::malloc(STACK_BYTES);
    context.uc_stack.ss_size = STACK_BYTES;
    if (context.uc_stack.ss_sp == nullptr) fault("the host has no memory for a stack");
    makecontext(&context, run_blocks, 0);
    fibers[here.thread].started = true;
    setcontext(&context);
}

__attribute__((noinline)) void resume_thread() {
    if (_setjmp(scheduler) != 0) return;
    if (fibers[here.thread].started) _longjmp(fibers[here.thread].resume, 1);
    start_fiber();
}

Stop run_warp(unsigned first) {
    const Fiber &leader = fibers[first];
    for (;;) {
        for (unsigned lane = 0; lane < LANES; lane++) {
            here.thread = first + lane;
            resume_thread();
            const Fiber &fiber = fibers[here.thread];
            const bool same_instruction = fiber.instruction == leader.instruction &&
                                          operands_of[lane].form == operands_of[0].form;
            if (fiber.stop != leader.stop || (fiber.stop == Stop::instruction && !same_instruction))
                fault("divergence: it did not come to the same instruction as lane 0");
        }
        if (leader.stop != Stop::instruction) return leader.stop;
        leader.instruction(operands_of);
    }
}

void run_block(unsigned threads) {
    begin_block();
    for (Stop stop = Stop::barrier; stop != Stop::end; pass_barrier()) {
        stop = run_warp(0);
        for (unsigned first = LANES; first < threads; first += LANES) {
            if (run_warp(first) != stop) fault("divergence: only some warps came to a barrier");
        }
    }
}

} // namespace

const Place &place() { return here; }

void barrier() { yield(Stop::barrier); }

void rendezvous(WarpInstruction instruction, const Operands &operands) {
    fibers[here.thread].instruction = instruction;
    operands_of[here.thread % LANES] = operands;
    yield(Stop::instruction);
}

void run_grid(const unsigned (&grid)[3], unsigned threads, const void *params) {
    if (threads == 0 || threads % LANES != 0 || threads > MOST_FIBERS)
        fault("a block of %u threads is not 1 to 32 whole warps", threads);
    kernel_params = params;
    for (unsigned z = 0; z < grid[2]; z++) {
        for (unsigned y = 0; y < grid[1]; y++) {
            for (unsigned x = 0; x < grid[0]; x++) {
                here = {0, {x, y, z}, {grid[0], grid[1], grid[2]}};
                run_block(threads);
            }
        }
    }
}

} // namespace emulator
