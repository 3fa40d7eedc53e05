//! One operation's operands, on their way to the device and back.

use dlpark::ffi::DLTensor;
use warptile::{Device, Result};
use warptile_bindings::{Array, Described, Operator, ensure};

use crate::{
    context::Context,
    required,
    status::{Status, report},
    tensor::own_array,
};

/// Every tensor that it is given must be as it describes itself.
pub struct Call<'a> {
    context: &'a Context,
    /// The outputs that are on the host, and what stands in for each.
    downloads: Vec<(Described, Array)>,
}

/// Runs or records the operator that `make` gives.
///
/// # Safety
///
/// `output`, and each tensor that `make` gives the call, must be as it describes itself.
pub unsafe fn call(
    context: Option<&Context>,
    output: Option<&DLTensor>,
    make: impl FnOnce(&mut Call<'_>) -> Result<Operator>,
) -> Status {
    report(|| {
        // SAFETY: this is the caller's promise.
        let mut call = unsafe { Call::new(context) }?;
        let operator = make(&mut call)?;
        let output = call.write(required("the output", output)?, operator.reads_output())?;
        call.context.enqueue(operator.bind(output, None)?)?;
        // SAFETY: this is the caller's promise.
        call.downloads.iter().try_for_each(|(host, array)| unsafe { host.download(array) })
    })
}

impl<'a> Call<'a> {
    /// # Safety
    ///
    /// Each tensor that it is given must be as it describes itself.
    pub unsafe fn new(context: Option<&'a Context>) -> Result<Self> {
        Ok(Self { context: required("the context", context)?, downloads: vec![] })
    }

    pub fn device(&self) -> &'a Device {
        &self.context.device
    }

    pub fn read(&mut self, name: &str, tensor: Option<&DLTensor>) -> Result<Array> {
        self.import(required(name, tensor)?, true).map(|(array, _)| array)
    }

    pub fn optional(&mut self, tensor: Option<&DLTensor>) -> Result<Option<Array>> {
        tensor.map(|tensor| self.read("", Some(tensor))).transpose()
    }

    pub fn write(&mut self, tensor: &DLTensor, is_read: bool) -> Result<Array> {
        // SAFETY: the caller of `call` has promised that the description is true.
        unsafe { Described::new(tensor) }?.check_output()?;
        let (array, host) = self.import(tensor, is_read)?;
        self.downloads.extend(host.map(|host| (host, array.clone())));
        Ok(array)
    }

    /// With its description, if it is on the host.
    fn import(&self, tensor: &DLTensor, is_read: bool) -> Result<(Array, Option<Described>)> {
        // SAFETY: the caller of `call` has promised that the description is true.
        let described = unsafe { Described::new(tensor) }?;
        // SAFETY: likewise.
        if let Some(array) = unsafe { own_array(tensor, &described) }? {
            let is_own = array.tensor().device().is(&self.context.device);
            ensure!(is_own, InvalidProblem, "a tensor is of another device than the context");
            return Ok((array, None));
        }
        let (device, on_host) = (&self.context.device, described.card()?.is_none());
        ensure!(
            !(on_host && self.context.may_record()),
            InvalidProblem,
            "a recorder or a stream takes no tensor on the host: use the context from wt_open"
        );
        let array = match on_host && !is_read {
            true => Array::zeros(device, described.ty, &described.shape),
            // SAFETY: likewise.
            false => unsafe { described.import(device) },
        };
        Ok((array?, on_host.then_some(described)))
    }
}
