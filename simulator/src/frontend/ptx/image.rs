//! Chooses the PTX to run from an image that a driver would load.

use pitchstone_codegen::image::{self, Format, MemberKind};

use crate::{Error, Result, device};

/// Returns the PTX in `bytes`. From a fat binary it takes the newest PTX that the simulated device can run, as a
/// driver would.
pub fn ptx_of(bytes: &[u8]) -> Result<&str> {
    let refuse = |why: &str| {
        let remedy = format!("compile with `nvcc -fatbin --no-compress -arch={}`", device::ARCH);
        Error::InvalidImage(format!("{why}: {remedy}"))
    };
    let text = match Format::of(bytes) {
        Format::Text => bytes,
        Format::Cubin => return Err(refuse("the image is a cubin, and the simulator runs PTX")),
        Format::FatBinary => {
            let (major, minor) = device::COMPUTE_CAPABILITY;
            let members =
                image::members(bytes).ok_or_else(|| refuse("the fat binary is damaged or cut short"))?;
            let usable =
                members.into_iter().filter(|it| it.kind == MemberKind::Ptx && it.arch <= 10 * major + minor);
            let newest = usable.max_by_key(|member| member.arch);
            let newest =
                newest.ok_or_else(|| refuse("the fat binary has no PTX that this device can run"))?;
            if newest.is_compressed {
                return Err(refuse("the fat binary's PTX is compressed"));
            }
            newest.contents
        }
    };
    image::text(text).ok_or_else(|| refuse("the image is neither a fat binary nor text"))
}
