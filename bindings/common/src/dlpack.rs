//! DLPack's description of a tensor, checked.

use std::slice;

use dlpark::ffi::{DLDataType, DLDataTypeCode as Code, DLDevice, DLDeviceType, DLTensor};
use warptile::{
    BackendKind, Device,
    ElementType::{self, *},
    Layout, Result, Shape,
    interop::cuda,
};

use crate::{Array, ensure, error};

const CODES: [(ElementType, Code); 15] = [
    (F16, Code::FLOAT),
    (F32, Code::FLOAT),
    (F64, Code::FLOAT),
    (BF16, Code::BFLOAT),
    (E4M3, Code::FLOAT8_E4M3FN),
    (E5M2, Code::FLOAT8_E5M2),
    (CF32, Code::COMPLEX),
    (CF64, Code::COMPLEX),
    (I4, Code::INT),
    (I8, Code::INT),
    (I16, Code::INT),
    (I32, Code::INT),
    (B1, Code::UINT),
    (U4, Code::UINT),
    (U8, Code::UINT),
];

/// Our type for DLPack's. Booleans are `u8`.
pub fn element_type(DLDataType { code, bits, lanes }: DLDataType) -> Result<ElementType> {
    let own = if code == Code::BOOL { Code::UINT } else { code };
    let found = CODES.iter().find(|x| (x.1, x.0.bits(), 1) == (own, bits.into(), lanes));
    found.map(|x| x.0).ok_or_else(|| {
        let name = match code {
            Code::INT if lanes == 1 => format!("int{bits}"),
            Code::UINT if lanes == 1 => format!("uint{bits}"),
            _ => format!("DLPack's code {} with {lanes} x {bits} bits", code.0),
        };
        error!(NotSupported, "there is no type for {name}: convert it to int32 or to a float")
    })
}

/// DLPack's type for ours.
pub fn data_type(ty: ElementType) -> DLDataType {
    let code = CODES.iter().find(|x| x.0 == ty).expect("every type has a code").1;
    DLDataType { code, bits: ty.bits() as u8, lanes: 1 }
}

/// Another library's tensor. Every element's distance from the first fits an `isize`, in bits.
#[derive(Clone, Copy)]
pub struct Described {
    /// Where it is.
    pub device: DLDevice,
    /// The type of its elements.
    pub ty: ElementType,
    /// The extent of every axis.
    pub shape: Shape,
    /// In elements. Those that are never used are 0.
    strides: [isize; 5],
    is_boolean: bool,
    /// The address of the first element.
    pub(crate) first: usize,
}

impl Described {
    /// Checks what can be checked of `tensor`. Null strides mean packed rows.
    ///
    /// # Safety
    ///
    /// Its shape and strides must each be null, or have `ndim` values.
    pub unsafe fn new(tensor: &DLTensor) -> Result<Self> {
        let &DLTensor { data, device, ndim, dtype, shape, strides, byte_offset } = tensor;
        let ty = element_type(dtype)?;
        ensure!((0..=5).contains(&ndim), InvalidLayout, "a tensor has at most 5 axes, not {ndim}");
        let rank = ndim as usize;
        // SAFETY: this is the caller's promise.
        let [given, steps] = [shape, strides]
            .map(|list| (!list.is_null()).then(|| unsafe { slice::from_raw_parts(list, rank) }));
        ensure!(given.is_some() || rank == 0, InvalidLayout, "a tensor's shape is null");
        let given = given.unwrap_or_default();

        let bad =
            || error!(InvalidLayout, "no memory holds the shape {given:?}, strides {steps:?}");
        let (mut extents, mut strides) = ([0; 5], [0; 5]);
        let (mut packed, mut reach) = (1i128, 1i128);
        for (axis, &extent) in given.iter().enumerate().rev() {
            extents[axis] = usize::try_from(extent).map_err(|_| bad())?;
            if extent > 1 && !given.contains(&0) {
                let stride = steps.map_or(packed, |steps| steps[axis].into());
                strides[axis] = isize::try_from(stride).map_err(|_| bad())?;
                reach = reach.saturating_add(stride.abs() * i128::from(extent - 1));
                packed = packed.saturating_mul(extent.into());
            }
        }
        isize::try_from(reach.max(packed).saturating_mul(ty.bits().into())).map_err(|_| bad())?;
        ensure!(!data.is_null() || given.contains(&0), InvalidProblem, "a tensor's data is null");
        let first = data.expose_provenance().wrapping_add(byte_offset as usize);
        Ok(Self {
            device,
            ty,
            shape: extents[..rank].try_into()?,
            strides,
            is_boolean: dtype.code == Code::BOOL,
            first,
        })
    }

    /// The same bits as `ty`, which must be as wide.
    pub fn with_type(self, ty: ElementType) -> Self {
        Self { ty, ..self }
    }

    /// Fails if it cannot take a result.
    pub fn check_output(&self) -> Result<()> {
        ensure!(!self.is_boolean, InvalidProblem, "booleans cannot be an output: use uint8");
        Ok(())
    }

    /// The number of the CUDA card that it is on, or none if the host can read it.
    pub fn card(&self) -> Result<Option<usize>> {
        match self.device.device_type {
            DLDeviceType::CPU | DLDeviceType::CUDAHOST => Ok(None),
            DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => {
                Ok(Some(self.device.device_id as usize))
            }
            DLDeviceType(other) => Err(error!(
                InvalidProblem,
                "a tensor is on DLPack's device type {other}: move it to the host or a CUDA card"
            )),
        }
    }

    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides[..self.shape.len()]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Its layout from its first element.
    pub fn layout(&self) -> Result<Layout> {
        ensure!(
            self.strides.iter().all(|&stride| stride >= 0),
            InvalidLayout,
            "a tensor on a device has the negative strides {:?}: make a contiguous copy",
            self.strides()
        );
        Layout::from_strides(
            &self.shape,
            &self.strides.map(isize::unsigned_abs)[..self.shape.len()],
        )
    }

    /// Its elements on `device`: in place if they are on that card, and uploaded from the host.
    ///
    /// # Safety
    ///
    /// The description must be true, and on a card stay so as [`cuda::wrap`] requires.
    pub unsafe fn import(&self, device: &Device) -> Result<Array> {
        // SAFETY: this is the caller's promise.
        let Some(card) = self.card()? else { return unsafe { self.upload(device) } };
        let info = device.info();
        ensure!(
            (info.backend, info.index) == (BackendKind::Cuda, card),
            InvalidProblem,
            "a tensor is on cuda {card}, but the operation is on {info}"
        );
        let (layout, axes) = (self.layout()?, self.shape.iter().zip(self.strides()));
        let reach = axes.map(|(extent, stride)| extent.saturating_sub(1) * stride.unsigned_abs());
        let len = reach.sum::<usize>() + usize::from(!self.is_empty());
        // SAFETY: so is this.
        let tensor = unsafe { cuda::wrap_of(device, self.ty, self.first as u64, [len]) }?;
        Array::from(tensor).with_layout(layout)
    }
}
