//! A card's memory: our own, or a caller's.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUpointer_attribute::*, CUresult, CUstream};

use super::driver::Context;
use crate::base::error::{Result, ensure};

/// Device memory. It may be dropped while work on the context's stream still uses it.
pub(crate) struct Memory {
    context: Arc<Context>,
    address: u64,
    len: usize,
    /// False for a caller's memory, which is never freed.
    owned: bool,
}

impl Memory {
    /// `len` must be positive.
    pub fn zeroed(context: &Arc<Context>, len: usize) -> Result<Self> {
        // A captured allocation would be the graph's, and exist only while that runs.
        context.refuse_in_capture("allocate memory")?;
        let (mut address, stream) = (0, context.stream());
        let mut allocate = || {
            // SAFETY: the pointer is to a local, and the stream is the context's.
            context.call(format_args!("allocate {len} bytes"), || unsafe {
                if context.card.memory_pools {
                    sys::cuMemAllocAsync(&mut address, len, stream)
                } else {
                    sys::cuMemAlloc_v2(&mut address, len)
                }
            })
        };
        // The pool gives dropped buffers back to the card only when the stream is waited for.
        allocate().or_else(|_| context.wait().and_then(|()| allocate()))?;
        let memory = Self { context: context.clone(), address, len, owned: true };
        // SAFETY: this is the range just allocated.
        let clear = || unsafe { sys::cuMemsetD8Async(address, 0, len, stream) };
        context.call("clear memory", clear)?;
        Ok(memory)
    }

    /// The caller's `len` bytes at `pointer`. Like any buffer, the result starts at a multiple of
    /// 16 bytes, so up to 15 before `pointer`.
    pub fn foreign(context: &Arc<Context>, pointer: u64, len: usize) -> Result<Self> {
        if len > 0 {
            let room = room_at(context, pointer)?;
            ensure!(
                len as u64 <= room,
                InvalidLayout,
                "it takes {len} bytes, but the allocation ends {room} bytes after {pointer:#x}"
            );
        }
        let (address, len) = (pointer / 16 * 16, len + pointer as usize % 16);
        Ok(Self { context: context.clone(), address, len, owned: false })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn is_owned(&self) -> bool {
        self.owned
    }

    /// Replaces the first bytes, after earlier work.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        // SAFETY: `copy` checks the device's range, and waits while `bytes` is still borrowed.
        self.copy(0, bytes.len(), |to, stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)
        })
    }

    /// Waits for earlier work and reads from `offset`.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `copy` checks the device's range, and waits while `bytes` is still borrowed.
        self.copy(offset, bytes.len(), |from, stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream)
        })
    }

    fn copy(
        &self,
        offset: usize,
        len: usize,
        copy: impl FnOnce(u64, CUstream) -> CUresult,
    ) -> Result<()> {
        let Self { context, address, len: size, .. } = self;
        context.refuse_in_capture("copy to or from the host")?;
        let inside = offset.checked_add(len).is_some_and(|end| end <= *size);
        ensure!(inside, Internal, "{len} bytes at {offset} leave a buffer of {size}");
        if len > 0 {
            let start = address + offset as u64;
            context.call(format_args!("copy {len} bytes"), || copy(start, context.stream()))?;
        }
        context.wait()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: `zeroed` allocated it, and nothing else of ours has the address.
            unsafe { self.context.free(self.address) };
        }
    }
}

/// The bytes from `pointer` to the end of its allocation. A kernel that went astray would take the
/// whole process's use of CUDA with it, so this asks the driver first.
fn room_at(context: &Context, pointer: u64) -> Result<u64> {
    let mut asked = [
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut answers = [0u64; 3];
    let mut places = answers.each_mut().map(|answer| (&raw mut *answer).cast());
    // SAFETY: each answer is an address or a size, of 8 bytes at most. The driver does not follow
    // `pointer`, and answers zeros if it does not know it.
    context.call("look up a pointer", || unsafe {
        sys::cuPointerGetAttributes(3, asked.as_mut_ptr(), places.as_mut_ptr(), pointer)
    })?;
    let [on_card, start, size] = answers;
    ensure!(
        pointer != 0 && on_card == pointer,
        InvalidProblem,
        "{pointer:#x} is no address that {} can reach: give a device pointer",
        context.card.name
    );
    Ok(start.saturating_add(size).saturating_sub(pointer))
}
