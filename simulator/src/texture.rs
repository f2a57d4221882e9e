//! Textures and surfaces.

use crate::{Error, Result};

/// The type of each channel of a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Format {
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    F16,
    F32,
}

impl Format {
    /// Its size in bytes.
    pub fn size(self) -> u32 {
        match self {
            Format::U8 | Format::I8 => 1,
            Format::U16 | Format::I16 | Format::F16 => 2,
            Format::U32 | Format::I32 | Format::F32 => 4,
        }
    }
}

/// Texels in rows. A driver makes a CUDA array by allocating one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// The first texel.
    pub address: u64,
    /// The type of each channel.
    pub format: Format,
    /// 1, 2 or 4.
    pub channels: u32,
    /// In texels.
    pub width: u32,
    /// In rows; zero if it has one dimension, as in CUDA.
    pub height: u32,
    /// Bytes from one row to the next.
    pub pitch: u64,
}

impl Image {
    /// The size of a texel.
    pub fn texel_bytes(&self) -> u32 {
        self.format.size() * self.channels
    }

    /// The bytes from its first texel to the end of its last, if it is well formed.
    pub(crate) fn extent(&self) -> Result<u64> {
        let refuse = |why: &str| Err(Error::InvalidValue(format!("{why}: {self:?}")));
        if ![1, 2, 4].contains(&self.channels) || self.width == 0 {
            return refuse("an image needs a width, and 1, 2 or 4 channels");
        }
        let texel = u64::from(self.texel_bytes());
        let row = u64::from(self.width) * texel;
        if !self.address.is_multiple_of(texel) || (self.height > 1 && !self.pitch.is_multiple_of(texel)) {
            return refuse("an image's rows must be aligned for its texels");
        }
        if self.height > 1 && self.pitch < row {
            return refuse("an image's pitch must hold a row");
        }
        Ok(self.pitch.saturating_mul(self.height.saturating_sub(1).into()).saturating_add(row))
    }
}

/// What a coordinate outside the image reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressMode {
    /// The image repeats. It acts as `Clamp` unless coordinates are normalized.
    Wrap,
    /// The nearest edge.
    Clamp,
    /// The image repeats, with every other copy reflected. It acts as `Clamp` unless coordinates are normalized.
    Mirror,
    /// The border colour.
    Border,
}

/// How a sample is made from texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The texel that holds the point.
    Point,
    /// A blend of the nearest two or four, with weights in steps of 1/256.
    Linear,
}

/// An image and a way to sample it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Texture {
    /// The texels.
    pub image: Image,
    /// For x and y.
    pub address_modes: [AddressMode; 2],
    /// Point or linear. Linear needs a float result.
    pub filter: Filter,
    /// Whether coordinates run from 0 to 1, rather than count texels.
    pub normalized_coordinates: bool,
    /// Whether 8- and 16-bit integers read as themselves, rather than as floats from 0 or -1 to 1.
    pub read_as_integer: bool,
    /// What [`AddressMode::Border`] reads.
    pub border: [f32; 4],
}

impl Texture {
    /// Whether a sample's channels are floats.
    pub(crate) fn reads_floats(&self) -> bool {
        match self.image.format {
            Format::F16 | Format::F32 => true,
            Format::U32 | Format::I32 => false,
            _ => !self.read_as_integer,
        }
    }
}
