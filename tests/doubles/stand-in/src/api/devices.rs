//! Entry points that initialise the driver, and that query it and its devices.

use std::ffi::c_char;

use pitchstone_simulator::device::*;

use crate::Pose;
use crate::entry::{Out, exports};
use crate::status::{self, Code, Result, fail, require, violation};

fn attribute(pose: Pose, device: usize, attribute: u32) -> Result<i32> {
    // Attributes are numbered in the order in which CUDA added them.
    let newest = match pose.version() {
        ..12020 => 129,
        12020..13000 => 134,
        _ => 147,
    };
    let pools = pose != Pose::NoPools;
    let value: u32 = match attribute {
        _ if attribute == 0 || attribute > newest => return fail(status::INVALID_VALUE),
        1 => MAX_THREADS_PER_BLOCK,
        2..=4 => MAX_BLOCK_DIM[attribute as usize - 2],
        5..=7 => MAX_GRID_DIM[attribute as usize - 5],
        8 => SHARED_BYTES_PER_BLOCK,
        9 => CONSTANT_BYTES,
        10 => WARP_SIZE,
        12 | 82 => REGISTERS_PER_MULTIPROCESSOR,
        14 | 30 => TEXTURE_ALIGNMENT,
        16 => MULTIPROCESSORS,
        18 => (pose == Pose::Integrated).into(),
        21 | 55 => MAX_TEXTURE_1D,
        22 | 56 | 70 => MAX_TEXTURE_2D[0],
        23 | 57 | 71 => MAX_TEXTURE_2D[1],
        38 => L2_BYTES,
        39 => MAX_THREADS_PER_MULTIPROCESSOR,
        51 => TEXTURE_PITCH_ALIGNMENT,
        75 => pose.compute_capability().0,
        76 => pose.compute_capability().1,
        81 => SHARED_BYTES_PER_MULTIPROCESSOR,
        83 => (pose != Pose::NoManagedMemory).into(),
        89 => pose.concurrent_access(device).into(),
        97 => SHARED_BYTES_PER_BLOCK_OPT_IN,
        106 => MAX_BLOCKS_PER_MULTIPROCESSOR,
        111 => RESERVED_SHARED_BYTES_PER_BLOCK,
        115 | 142 | 144 => pools.into(),
        134 => return Ok(pose.nearest_node(device)),
        // Mapped host memory, concurrent kernels, unified addressing and registering.
        19 | 31 | 41 | 91 | 99 => 1,
        // The watchdog, the compute mode, pageable access and cooperative launches are all off. Clock rates
        // and bus widths are zero too, since the simulator has no speed.
        13 | 17 | 20 | 36 | 37 | 88 | 95 | 100 => 0,
        _ => violation!(NOT_SUPPORTED, "the stand-in has no value for device attribute {attribute}"),
    };
    Ok(value as i32)
}

fn describe(code: Code, out: Out<*const c_char>) -> Code {
    let name = status::name(code);
    let stored = out.set(name.map_or(std::ptr::null(), |name| name.as_ptr()));
    if name.is_some() && stored.is_ok() { 0 } else { status::INVALID_VALUE }
}

/// Defined outside `exports!`, since it only describes a failure: it is not counted, and cannot be made to
/// fail.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: Code, out: Out<*const c_char>) -> Code {
    describe(code, out)
}

/// Returns the same text as `cuGetErrorName`.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: Code, out: Out<*const c_char>) -> Code {
    describe(code, out)
}

/// NVIDIA's own libraries get their private entry points from this, and NVRTC calls it without checking that
/// it exists. The stand-in has no such entry points.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: usize, _id: usize) -> Code {
    status::NOT_SUPPORTED
}

exports!(
    fn cuInit(driver: Nothing, flags: u32) {
        require!(flags == 0, INVALID_VALUE, "the flags must be 0");
        driver.pose.init_error().map_or(Ok(()), fail)?;
        driver.initialised = true;
        Ok(())
    }

    fn cuDriverGetVersion(driver: Nothing, out: Out<i32>) {
        out.set(driver.pose.version())
    }

    fn cuDeviceGetCount(driver: Init, out: Out<i32>) {
        out.set(driver.devices.len() as i32)
    }

    fn cuDeviceGet(driver: Init, out: Out<i32>, ordinal: i32) {
        driver.device(ordinal).or_else(|_| fail(status::INVALID_DEVICE))?;
        out.set(ordinal)
    }

    fn cuDeviceGetName(driver: Init, out: Out<u8>, capacity: i32, device: i32) {
        require!(capacity > 0, INVALID_VALUE, "there is no room for a name");
        let name = format!("{NAME} {} behind the stand-in driver", driver.device(device)?);
        let bytes = name.bytes().take(capacity as usize - 1).chain([0]);
        bytes.enumerate().try_for_each(|(index, byte)| out.set_at(index, byte))
    }

    fn cuDeviceGetUuid_v2(driver: Init, out: Out<[u8; 16]>, device: i32) {
        out.set((driver.device(device)? as u128 + 1).to_be_bytes())
    }

    fn cuDeviceGetAttribute(driver: Init, out: Out<i32>, which: u32, device: i32) {
        out.set(attribute(driver.pose, driver.device(device)?, which)?)
    }

    fn cuDeviceTotalMem_v2(driver: Init, out: Out<u64>, device: i32) {
        driver.device(device)?;
        out.set(MEMORY_BYTES)
    }

    fn cuDeviceCanAccessPeer(driver: Init, out: Out<i32>, device: i32, peer: i32) {
        out.set((driver.device(device)? != driver.device(peer)?).into())
    }
);
