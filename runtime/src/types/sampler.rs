//! How a texture is sampled.

/// How a texture is sampled at coordinates that lie outside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressMode {
    /// The sample is the texel at the nearest edge.
    #[default]
    Clamp,
    /// The sample is zero.
    Border,
    /// The texture repeats. This needs normalized coordinates.
    Wrap,
    /// The texture repeats, with every other copy reflected. This needs normalized coordinates.
    Mirror,
}

/// How a sample is computed from texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FilterMode {
    /// The sample is the texel that contains the point.
    #[default]
    Nearest,
    /// The sample is interpolated from the nearest two or four texels, with weights in steps of 1/256. Texel
    /// `i` has its centre at `i + 0.5`.
    Linear,
}

/// How a texture is sampled. The default takes the nearest texel, clamps, and counts coordinates in texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Sampler {
    pub(crate) address_mode: AddressMode,
    pub(crate) filter_mode: FilterMode,
    pub(crate) normalized_coordinates: bool,
}

impl Sampler {
    /// Returns the default sampler.
    pub fn new() -> Sampler {
        Sampler::default()
    }

    /// Sets how coordinates outside the texture are sampled.
    pub fn address_mode(self, address_mode: AddressMode) -> Sampler {
        Sampler { address_mode, ..self }
    }

    /// Sets how a sample is computed from texels.
    pub fn filter_mode(self, filter_mode: FilterMode) -> Sampler {
        Sampler { filter_mode, ..self }
    }

    /// Sets whether coordinates run from 0 to 1 across the texture, rather than count texels.
    pub fn normalized_coordinates(self, normalized_coordinates: bool) -> Sampler {
        Sampler { normalized_coordinates, ..self }
    }
}
