//! Work that is bound by memory, beside copies that move as many bytes in order.

use std::{fmt, time::Duration};

use super::{Bench, Check, Rate};
use crate::{
    base::error::Result,
    runtime::timing::{Contender, Launches},
};

/// What became of such work. It prints its rate, and its ratio to each plainer copy.
#[derive(Debug)]
pub struct Bandwidth {
    /// Whether every element was right.
    pub check: Check,
    /// Those read and those written.
    bytes: usize,
    /// Its own, the straight copy's and the driver's, as far as they were timed.
    times: Vec<Duration>,
}

impl Bandwidth {
    /// The median time of one launch, if it was timed.
    pub fn time(&self) -> Option<Duration> {
        self.times.first().copied()
    }
}

impl Bench {
    /// Times the work's launches and a straight copy's, in turns with the driver's copy of `data`.
    pub(super) fn beside_copies(
        &self,
        check: Check,
        bytes: usize,
        own: [Launches; 2],
        data: &[u8],
        copies: usize,
    ) -> Result<Bandwidth> {
        let mut times = vec![];
        if self.method.times {
            let plain = self.plain_copy(data, bytes / 2, copies);
            let contenders = own.iter().map(|own| own as _).chain(plain.as_deref());
            times = self.race(contenders, copies).into_iter().collect::<Result<_>>()?;
        }
        Ok(Bandwidth { check, bytes, times })
    }

    #[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
    fn plain_copy(&self, data: &[u8], bytes: usize, copies: usize) -> Option<Box<dyn Contender>> {
        #[cfg(feature = "cuda")]
        match super::cublas::PlainCopy::new(self.device.info(), data, bytes, copies) {
            Ok(plain) => return Some(Box::new(plain)),
            Err(why) => log::info!("without the driver's copy: {why}"),
        }
        None
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Check::Wrong(mismatch) = &self.check {
            return f.write_str(mismatch);
        }
        let mut rates = self.times.iter().map(|time| self.bytes as f64 / time.as_secs_f64());
        let Some(own) = rates.next() else { return Ok(()) };
        write!(f, "{:>12}", Rate(own, "B"))?;
        rates.zip(["a straight copy", "cuMemcpyDtoD"]).try_for_each(|(rate, name)| {
            write!(f, "  {:.3}x {name} ({})", own / rate, Rate(rate, "B"))
        })
    }
}
