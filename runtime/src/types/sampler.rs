//! How a texture is sampled.

/// What a coordinate outside a texture reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressMode {
    /// The nearest edge.
    #[default]
    Clamp,
    /// Zeros.
    Border,
    /// The texture repeats. This needs normalized coordinates.
    Wrap,
    /// The texture repeats, with every other copy reflected. This needs normalized coordinates.
    Mirror,
}

/// How a sample is made from texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FilterMode {
    /// The texel that holds the point.
    #[default]
    Nearest,
    /// A blend of the nearest two or four, with weights in steps of 1/256. Texel `i` has its centre at `i + 0.5`.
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
    /// The default.
    pub fn new() -> Sampler {
        Sampler::default()
    }

    /// What a coordinate outside the texture reads.
    pub fn address_mode(self, address_mode: AddressMode) -> Sampler {
        Sampler { address_mode, ..self }
    }

    /// How a sample is made from texels.
    pub fn filter_mode(self, filter_mode: FilterMode) -> Sampler {
        Sampler { filter_mode, ..self }
    }

    /// Whether coordinates run from 0 to 1 across the texture, rather than count texels.
    pub fn normalized_coordinates(self, normalized_coordinates: bool) -> Sampler {
        Sampler { normalized_coordinates, ..self }
    }
}
