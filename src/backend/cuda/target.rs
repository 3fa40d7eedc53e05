//! Which NVRTC suits a card and its driver, and what it must then compile to.

use std::fmt;

use super::card::Version;
use crate::base::error::{Result, ensure, error};

/// What one installed NVRTC can do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Compiler {
    pub version: Version,
    /// Compute capabilities, times ten.
    pub archs: Vec<u32>,
}

/// It prints as NVRTC spells it: `sm_75` or `compute_75`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// Machine code, which loads at once.
    Cubin(u32),
    /// What the driver compiles once more, for this or any later card.
    Ptx(u32),
}

impl Target {
    pub fn arch(self) -> u32 {
        let (Self::Cubin(arch) | Self::Ptx(arch)) = self;
        arch
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(arch) => write!(f, "sm_{arch}"),
            Self::Ptx(arch) => write!(f, "compute_{arch}"),
        }
    }
}

impl Compiler {
    /// The best target for a card of capability `arch` whose driver supports CUDA `driver`.
    pub fn for_card(&self, arch: u32, driver: Version) -> Result<Target> {
        let version = self.version;
        let Some(known) = self.archs.iter().copied().filter(|&known| known <= arch).max() else {
            return self.for_arch(arch);
        };
        // A driver takes machine code from any release of its own major version, but no PTX from
        // a release after its own.
        let (target, accepted) = if known == arch {
            (Target::Cubin(arch), version.0 <= driver.0)
        } else {
            (Target::Ptx(known), version <= driver)
        };
        ensure!(
            accepted,
            Unavailable,
            "NVRTC {version} is too new for a driver of CUDA {driver} on sm_{arch}: \
             update the driver or install NVRTC {driver}"
        );
        Ok(target)
    }

    /// PTX for exactly `arch`.
    pub fn for_arch(&self, arch: u32) -> Result<Target> {
        if self.archs.contains(&arch) {
            return Ok(Target::Ptx(arch));
        }
        let advice = if self.version.0 >= 13 && (50..75).contains(&arch) {
            "cards before Turing need NVRTC 12 (pip install nvidia-cuda-nvrtc-cu12)".into()
        } else {
            let known: Vec<_> = self.archs.iter().map(|arch| format!("sm_{arch}")).collect();
            format!("it knows {}", known.join(", "))
        };
        Err(error!(Unavailable, "NVRTC {} cannot compile for sm_{arch}: {advice}", self.version))
    }
}

/// The first compiler whose target is `ideal`, else the one with the newest target, else every
/// reason why there is none. It looks no further than it must, as loading a compiler takes time.
pub(super) fn choose<T>(
    compilers: impl IntoIterator<Item = Result<(T, Target)>>,
    ideal: Target,
) -> Result<(T, Target), Vec<String>> {
    let (mut best, mut reasons) = (None::<(T, Target)>, Vec::new());
    for compiler in compilers {
        match compiler {
            Ok(found) if found.1 == ideal => return Ok(found),
            Ok(found) if best.as_ref().is_none_or(|best| found.1.arch() > best.1.arch()) => {
                best = Some(found);
            }
            Err(why) if !reasons.contains(&why.to_string()) => reasons.push(why.to_string()),
            _ => {}
        }
    }
    best.ok_or(reasons)
}

#[cfg(test)]
mod tests {
    use super::{Target::*, *};

    const V12_0: Version = Version(12, 0);
    const V12_4: Version = Version(12, 4);
    const V12_9: Version = Version(12, 9);
    const V13_0: Version = Version(13, 0);

    fn pick(
        arch: u32,
        driver: Version,
        installed: &[Version],
    ) -> Result<(Version, Target), String> {
        let offer = |&version: &Version| {
            let archs = match version {
                V13_0 => vec![75, 80, 86, 89, 90, 100, 110, 120],
                V12_9 => vec![50, 61, 70, 75, 80, 86, 89, 90, 100, 120],
                _ => vec![50, 61, 70, 75, 80, 86, 89, 90],
            };
            Ok((version, Compiler { version, archs }.for_card(arch, driver)?))
        };
        choose(installed.iter().map(offer), Cubin(arch)).map_err(|reasons| reasons.join("; "))
    }

    #[test]
    fn a_known_card_gets_machine_code_from_the_first_compiler() {
        assert_eq!(pick(90, V13_0, &[V13_0, V12_9]), Ok((V13_0, Cubin(90))));
        assert_eq!(pick(90, V13_0, &[V12_9, V13_0]), Ok((V12_9, Cubin(90))));
        assert_eq!(pick(75, V12_0, &[V12_9]), Ok((V12_9, Cubin(75))));
    }

    #[test]
    fn a_v100_needs_nvrtc_12() {
        assert_eq!(pick(70, V13_0, &[V13_0, V12_9]), Ok((V12_9, Cubin(70))));
        let why = pick(70, V13_0, &[V13_0, V13_0]).unwrap_err();
        assert_eq!(why.matches("need NVRTC 12").count(), 1, "{why}");
    }

    #[test]
    fn a_driver_takes_nothing_from_a_later_major_release() {
        assert_eq!(pick(80, V12_4, &[V13_0, V12_9]), Ok((V12_9, Cubin(80))));
        assert!(pick(80, V12_4, &[V13_0]).unwrap_err().contains("install NVRTC 12.4"));
    }

    #[test]
    fn an_unknown_card_gets_the_newest_ptx_that_its_driver_reads() {
        assert_eq!(pick(120, V12_9, &[V12_4]), Ok((V12_4, Ptx(90))));
        assert_eq!(pick(120, V12_9, &[V12_4, V12_9]), Ok((V12_9, Cubin(120))));
        assert_eq!(pick(121, V13_0, &[V12_0, V12_9, V12_4]), Ok((V12_9, Ptx(120))));
        assert!(pick(101, Version(12, 8), &[V12_9]).unwrap_err().contains("too new"));
    }

    #[test]
    fn a_card_older_than_every_compiler_is_told_what_they_know() {
        assert!(pick(37, V12_0, &[V12_0]).unwrap_err().contains("it knows sm_50, sm_61"));
    }
}
