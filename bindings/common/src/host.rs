//! Moving strided host memory to and from a device.

use std::{cmp::Reverse, ptr, slice};

use warptile::{Device, Layout, Result, Tensor};

use crate::{Array, Described, ensure, error};

/// Host memory in some order of its axes, as runs of adjacent bytes.
struct Runs {
    first: *mut u8,
    /// The bytes in each.
    len: usize,
    /// The extent and the stride in bytes of each axis that is not within a run, outermost first.
    axes: Vec<(usize, isize)>,
}

impl Runs {
    fn new(tensor: &Described, order: impl Iterator<Item = usize>) -> Result<Self> {
        let axes = order.map(|axis| (tensor.shape[axis], tensor.strides()[axis]));
        let mut axes: Vec<_> = axes.filter(|axis| axis.0 > 1 && !tensor.is_empty()).collect();
        let (ty, mut len) = (tensor.ty, usize::from(!tensor.is_empty()));
        while let Some((extent, _)) = axes.pop_if(|axis| axis.1 == len as isize) {
            len *= extent;
        }
        let bits = ty.bits() as usize;
        ensure!(bits >= 8 || axes.is_empty(), InvalidLayout, "{ty} on the host must be packed");
        axes.iter_mut().for_each(|axis| axis.1 *= bits as isize / 8);
        let first = ptr::with_exposed_provenance_mut(tensor.first);
        Ok(Self { first, len: (len * bits).div_ceil(8), axes })
    }

    fn count(&self) -> usize {
        if self.len == 0 { 0 } else { self.axes.iter().map(|axis| axis.0).product() }
    }

    fn starts(&self) -> impl Iterator<Item = *mut u8> {
        (0..self.count()).map(|index| {
            let step = |(at, rest): (*mut u8, usize), &(extent, stride): &(usize, isize)| {
                (at.wrapping_offset((rest % extent) as isize * stride), rest / extent)
            };
            self.axes.iter().rev().fold((self.first, index), step).0
        })
    }
}

impl Described {
    /// Axes keep their order in memory, so a transposed matrix is sent as it lies. One that is
    /// broadcast is sent once.
    ///
    /// # Safety
    ///
    /// The description must be true, and of host memory.
    pub(crate) unsafe fn upload(&self, device: &Device) -> Result<Array> {
        let steps = self.strides();
        let mut order: Vec<_> = (0..steps.len()).filter(|&axis| steps[axis] != 0).collect();
        order.sort_by_key(|&axis| Reverse(steps[axis].abs()));
        let (mut strides, mut len) = (vec![0; steps.len()], usize::from(!self.is_empty()));
        for &axis in order.iter().rev() {
            (strides[axis], len) = (len, len * self.shape[axis]);
        }

        let (runs, mut gathered) = (Runs::new(self, order.into_iter())?, vec![]);
        // SAFETY: each run is of the tensor's own elements.
        let read = |start| unsafe { slice::from_raw_parts(start, runs.len) };
        let bytes = if runs.count() == 1 {
            read(runs.first)
        } else {
            let size = runs.count() * runs.len;
            let no_room = |_| error!(OutOfMemory, "the host cannot allocate {size} bytes");
            gathered.try_reserve_exact(size).map_err(no_room)?;
            runs.starts().for_each(|start| gathered.extend_from_slice(read(start)));
            &gathered
        };
        let tensor = Tensor::from_packed_of(device, self.ty, [len], bytes)?;
        Array::from(tensor).with_layout(Layout::from_strides(&self.shape, &strides)?)
    }

    /// Waits for the device, and replaces its elements by those of `array`.
    ///
    /// # Safety
    ///
    /// The description must be true, and of memory that may be written.
    pub unsafe fn download(&self, array: &Array) -> Result<()> {
        let (view, shape, ty) = (array.view(), self.shape, self.ty);
        ensure!(
            (view.shape(), view.element_type(), self.card()?) == (shape, ty, None),
            InvalidProblem,
            "{view:?} cannot be read into a {shape} {ty} tensor, which must be alike and on the host"
        );
        let repeats = |(&extent, &stride): (&usize, &isize)| extent > 1 && stride == 0;
        ensure!(
            self.is_empty() || !shape.iter().zip(self.strides()).any(repeats),
            InvalidLayout,
            "an output is broadcast, so its elements overlap"
        );
        let runs = Runs::new(self, 0..shape.len())?;
        // SAFETY: each run is of the tensor's own elements, and only one is borrowed at a time.
        let write = |start| unsafe { slice::from_raw_parts_mut(start, runs.len) };
        match view.reinterpret::<u8>() {
            Ok(bytes) if runs.count() == 1 => bytes.read_into(write(runs.first)),
            _ => {
                let packed = view.to_packed()?;
                let pairs = runs.starts().zip(packed.chunks(runs.len.max(1)));
                pairs.for_each(|(start, bytes)| write(start).copy_from_slice(bytes));
                Ok(())
            }
        }
    }
}
