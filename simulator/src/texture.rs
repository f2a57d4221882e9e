//! Images, and how a texture samples them: address modes, filtering and conversion of texels.

use crate::lanes::sign_extend;
use crate::program::Sample;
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
    /// Returns the size of one channel in bytes.
    pub fn size(self) -> u32 {
        match self {
            Format::U8 | Format::I8 => 1,
            Format::U16 | Format::I16 | Format::F16 => 2,
            Format::U32 | Format::I32 | Format::F32 => 4,
        }
    }
}

/// A one- or two-dimensional array of texels in pitched memory. A driver implements a CUDA array as one of
/// these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// The address of the first texel.
    pub address: u64,
    /// The type of each channel.
    pub format: Format,
    /// The number of channels: 1, 2 or 4.
    pub channels: u32,
    /// The width in texels.
    pub width: u32,
    /// The height in rows, or zero for a one-dimensional image, as in CUDA.
    pub height: u32,
    /// Bytes from one row to the next.
    pub pitch: u64,
}

impl Image {
    /// Returns the size of a texel in bytes.
    pub fn texel_bytes(&self) -> u32 {
        self.format.size() * self.channels
    }

    /// Returns the bytes from the first texel to the end of the last. Fails if the image is malformed.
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
    /// The image repeats. With unnormalized coordinates this acts as `Clamp`.
    Wrap,
    /// The nearest edge.
    Clamp,
    /// The image repeats, with every other copy reflected. With unnormalized coordinates this acts as
    /// `Clamp`.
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
    /// The address modes for x and y.
    pub address_modes: [AddressMode; 2],
    /// The filter. Linear filtering needs a texture that returns floats.
    pub filter: Filter,
    /// Whether coordinates run from 0 to 1, rather than count texels.
    pub normalized_coordinates: bool,
    /// Whether 8- and 16-bit integers are returned as integers, rather than as floats normalized to `[0, 1]`
    /// or `[-1, 1]`.
    pub read_as_integer: bool,
    /// What [`AddressMode::Border`] reads.
    pub border: [f32; 4],
}

/// One of the up to four texels that contribute to a sample.
#[derive(Clone, Copy)]
pub(crate) struct Tap {
    /// The texel's address, or `None` if it lies outside the image or its weight is zero.
    pub address: Option<u64>,
    weight: f64,
    /// Whether a tap with no address reads the border colour, rather than zero.
    border: bool,
}

impl Texture {
    /// Returns the indices and weights of the one or two texels that a coordinate selects along `axis`.
    fn along(&self, axis: usize, bits: u32, integer: bool) -> [(Option<u64>, f64); 2] {
        let len = i64::from([self.image.width, self.image.height.max(1)][axis]);
        if integer {
            return [((i64::from(bits) < len).then_some(bits.into()), 1.0), (None, 0.0)];
        }
        let x = f64::from(f32::from_bits(bits)) * if self.normalized_coordinates { len as f64 } else { 1.0 };
        let x = if x.is_nan() { 0.0 } else { x.clamp(-1e15, 1e15) };
        let (low, weight) = match self.filter {
            Filter::Point => (x.floor(), 0.0),
            Filter::Linear => ((x - 0.5).floor(), ((x - 0.5).rem_euclid(1.0) * 256.0).round() / 256.0),
        };
        let texel = |i: i64| match (self.address_modes[axis], self.normalized_coordinates) {
            (AddressMode::Border, _) => (0..len).contains(&i).then_some(i),
            (AddressMode::Wrap, true) => Some(i.rem_euclid(len)),
            (AddressMode::Mirror, true) => Some(i.rem_euclid(2 * len).min((-1 - i).rem_euclid(2 * len))),
            _ => Some(i.clamp(0, len - 1)),
        };
        [(low as i64, 1.0 - weight), (low as i64 + 1, weight)].map(|(i, w)| (texel(i).map(|i| i as u64), w))
    }

    /// Returns the taps of a sample, given the raw bits of its coordinates. Integer coordinates ignore the
    /// address and filter modes, and read zeros outside the image.
    pub(crate) fn taps(&self, [x, y]: [u32; 2], sample: Sample) -> [Tap; 4] {
        let integer = sample.integer_coordinates;
        let columns = self.along(0, x, integer);
        let rows =
            if sample.two_dimensions { self.along(1, y, integer) } else { [(Some(0), 1.0), (None, 0.0)] };
        let Image { address, pitch, .. } = self.image;
        std::array::from_fn(|tap| {
            let ((x, across), (y, down)) = (columns[tap % 2], rows[tap / 2]);
            let texel = x.zip(y).filter(|_| across * down != 0.0);
            let address = texel.map(|(x, y)| address + y * pitch + x * u64::from(self.image.texel_bytes()));
            Tap { address, weight: across * down, border: !integer }
        })
    }

    /// Computes one channel of a sample from that channel's `bits` at each tap. A channel that the image
    /// lacks is zero.
    pub(crate) fn blend(&self, taps: &[Tap; 4], bits: [u64; 4], channel: usize) -> u32 {
        let (format, width) = (self.image.format, 8 * self.image.format.size());
        let signed = matches!(format, Format::I8 | Format::I16 | Format::I32);
        let texel = |i: usize| match (taps[i].address, format) {
            _ if channel >= self.image.channels as usize => 0,
            (None, _) if !taps[i].border => 0,
            (None, _) if self.reads_floats() => self.border[channel].to_bits(),
            (None, _) => self.border[channel] as i64 as u32,
            (_, Format::F32) => bits[i] as u32,
            (_, Format::F16) => half::f16::from_bits(bits[i] as u16).to_f32().to_bits(),
            _ => {
                let value = if signed { sign_extend(bits[i], width) } else { bits[i] as i64 };
                let most = (1i64 << (width - u32::from(signed))) - 1;
                if self.reads_floats() {
                    (value as f32 / most as f32).max(-1.0).to_bits()
                } else {
                    value as u32
                }
            }
        };
        if taps[0].weight == 1.0 {
            return texel(0);
        }
        let weighed = (0..4).filter(|&i| taps[i].weight != 0.0);
        (weighed.map(|i| taps[i].weight * f64::from(f32::from_bits(texel(i)))).sum::<f64>() as f32).to_bits()
    }

    /// Returns whether a sample's channels are floats.
    pub(crate) fn reads_floats(&self) -> bool {
        match self.image.format {
            Format::F16 | Format::F32 => true,
            Format::U32 | Format::I32 => false,
            _ => !self.read_as_integer,
        }
    }
}
