//! Entry points for CUDA arrays, and for texture and surface objects.

use pitchstone_simulator::device::*;
use pitchstone_simulator::{AddressMode, Filter, Format, Image, Texture};

use crate::allocation::{MemoryKind, Origin};
use crate::driver::{Driver, Handle};
use crate::entry::{In, Out, exports};
use crate::status::{Result, require, violation};

const SURFACE_LDST: u32 = 2;

pub struct Array {
    pub image: Image,
    flags: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Shape {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// `CUDA_RESOURCE_DESC`, with the members of its union flattened into the fields that they overlay.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Resource {
    pub kind: u32,
    /// An array's handle, or a device address.
    pub handle: u64,
    pub format: u32,
    pub channels: u32,
    /// In bytes for linear memory, and in texels for pitched memory.
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
    pub reserved: [u64; 11],
    pub flags: u32,
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub mipmapping: [u32; 5],
    pub border: [f32; 4],
    pub reserved: [u32; 12],
}

/// Validates a texel format and a size, and returns an image whose address and pitch are still to be set.
fn image(format: u32, channels: u32, width: u64, height: u64) -> Result<Image> {
    let format = match format {
        0x01 => Format::U8,
        0x02 => Format::U16,
        0x03 => Format::U32,
        0x08 => Format::I8,
        0x09 => Format::I16,
        0x0a => Format::I32,
        0x10 => Format::F16,
        0x20 => Format::F32,
        _ => violation!(NOT_SUPPORTED, "the stand-in has no texel format {format:#x}"),
    };
    require!(matches!(channels, 1 | 2 | 4), INVALID_VALUE, "a texel has {channels} channels, not 1, 2 or 4");
    let [widest, highest] = if height == 0 { [MAX_TEXTURE_1D, 0] } else { MAX_TEXTURE_2D };
    let fits = (1..=widest.into()).contains(&width) && height <= highest.into();
    require!(fits, INVALID_VALUE, "an image of {width} by {height} texels is empty or too large");
    Ok(Image { address: 0, format, channels, width: width as u32, height: height as u32, pitch: 0 })
}

fn array(driver: &mut Driver, handle: Handle) -> Result<&mut Array> {
    require!(
        driver.arrays.owner(handle)? == Some(driver.current()?),
        INVALID_HANDLE,
        "the array is of another context"
    );
    driver.arrays.get(handle)
}

fn resolve(driver: &mut Driver, resource: &Resource) -> Result<Image> {
    let Resource { kind, handle: address, format, channels, width, height, pitch, .. } = *resource;
    require!(resource.flags == 0, INVALID_VALUE, "a resource's flags must be 0");
    let image = match kind {
        0 => return Ok(array(driver, address)?.image),
        2 => {
            let texel = image(format, channels, 1, 0)?.texel_bytes();
            Image { address, pitch: width, ..image(format, channels, width / u64::from(texel), 0)? }
        }
        3 => {
            require!(
                pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT.into()),
                INVALID_VALUE,
                "the pitch is not aligned"
            );
            Image { address, pitch, ..image(format, channels, width, height)? }
        }
        _ => violation!(NOT_SUPPORTED, "the stand-in has no resources of type {kind}"),
    };
    require!(
        address.is_multiple_of(TEXTURE_ALIGNMENT.into()),
        INVALID_VALUE,
        "the memory is not aligned for a texture"
    );
    driver.range(address, 1)?;
    Ok(image)
}

fn texture(image: Image, sampling: Sampling, linear_memory: bool) -> Result<Texture> {
    const READ_AS_INTEGER: u32 = 1;
    const NORMALIZED_COORDINATES: u32 = 2;
    let Sampling { address_modes, filter, flags, border, reserved, .. } = sampling;
    require!(reserved == [0; 12], INVALID_VALUE, "reserved words are not zero");
    require!(
        flags < 4,
        NOT_SUPPORTED,
        "the stand-in knows only the flags READ_AS_INTEGER and NORMALIZED_COORDINATES"
    );
    require!(
        filter < 2 && address_modes.iter().all(|&mode| mode < 4),
        INVALID_VALUE,
        "a mode is out of range"
    );
    let modes = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
    Ok(Texture {
        image,
        // Linear memory ignores the address and filter modes, and reads zeros out of bounds.
        address_modes: [0, 1].map(|axis| {
            if linear_memory { AddressMode::Border } else { modes[address_modes[axis] as usize] }
        }),
        filter: if filter == 1 && !linear_memory { Filter::Linear } else { Filter::Point },
        normalized_coordinates: flags & NORMALIZED_COORDINATES != 0,
        read_as_integer: flags & READ_AS_INTEGER != 0,
        border: if linear_memory { [0.0; 4] } else { border },
    })
}

exports!(
    fn cuArray3DCreate_v2(driver: Context, out: Out<Handle>, shape: In<Shape>) {
        driver.forbid_during_capture()?;
        let (Shape { width, height, depth, format, channels, flags }, device) =
            (shape.get()?, driver.current()?);
        require!(
            depth == 0 && flags & !SURFACE_LDST == 0,
            NOT_SUPPORTED,
            "the stand-in has only plain 1-D and 2-D arrays"
        );
        let mut image = image(format, channels, width, height)?;
        image.pitch =
            (width * u64::from(image.texel_bytes())).next_multiple_of(TEXTURE_PITCH_ALIGNMENT.into());
        image.address =
            driver.allocate(image.pitch * height.max(1), MemoryKind::Device(device), Origin::Array)?;
        out.set(driver.arrays.add(Some(device), Array { image, flags }))
    }

    fn cuArrayDestroy(driver: Context, array: Handle) {
        let address = driver.arrays.get(array)?.image.address;
        let viewed =
            driver.textures.iter().chain(driver.surfaces.iter()).any(|(_, viewed)| *viewed == address);
        require!(!viewed, INVALID_VALUE, "a texture or surface object still refers to the array");
        super::memory::free(driver, address, |origin| origin == Origin::Array)?;
        driver.arrays.remove(array).map(drop)
    }

    fn cuTexObjectCreate(
        driver: Context,
        out: Out<u64>,
        resource: In<Resource>,
        sampling: In<Sampling>,
        view: usize,
    ) {
        require!(view == 0, NOT_SUPPORTED, "the stand-in has no resource views");
        let resource = resource.get()?;
        let image = resolve(driver, &resource)?;
        let handle = driver.memory.create_texture(texture(image, sampling.get()?, resource.kind == 2)?)?;
        out.set(driver.textures.add_as(handle, Some(driver.current()?), image.address))
    }

    fn cuTexObjectDestroy(driver: Context, texture: u64) {
        require!(
            driver.textures.owner(texture)? == Some(driver.current()?),
            INVALID_VALUE,
            "it is of another context"
        );
        driver.textures.remove(texture)?;
        Ok(driver.memory.destroy_texture(texture)?)
    }

    fn cuSurfObjectCreate(driver: Context, out: Out<u64>, resource: In<Resource>) {
        let resource = resource.get()?;
        let writable = resource.kind == 0 && array(driver, resource.handle)?.flags & SURFACE_LDST != 0;
        require!(writable, INVALID_VALUE, "a surface needs an array that was made with SURFACE_LDST");
        let image = resolve(driver, &resource)?;
        let handle = driver.memory.create_surface(image)?;
        out.set(driver.surfaces.add_as(handle, Some(driver.current()?), image.address))
    }

    fn cuSurfObjectDestroy(driver: Context, surface: u64) {
        require!(
            driver.surfaces.owner(surface)? == Some(driver.current()?),
            INVALID_VALUE,
            "it is of another context"
        );
        driver.surfaces.remove(surface)?;
        Ok(driver.memory.destroy_surface(surface)?)
    }
);
