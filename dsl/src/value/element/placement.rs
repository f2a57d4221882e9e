//! Where the fields of an element lie in the device's memory.
//!
//! A struct or a tuple has the host's layout, so that a vector is copied as bytes. Rust does not specify the layout of
//! an enum, so on the device an enum has a layout of ours: its tag, and then the fields of every variant side by side.
//! Whatever holds an enum has its fields in the order of declaration, and is converted when it is copied.

/// The room that an element takes on the device.
#[derive(Clone, Copy)]
pub struct Extent {
    /// In bytes.
    pub size: usize,
    /// In bytes.
    pub align: usize,
    /// Whether the host has the same layout, and any bytes but those of a `bool` or a `char` are a valid value.
    pub is_native: bool,
}

impl Extent {
    /// That of a type which has the host's layout.
    pub const fn native<T>() -> Extent {
        Extent { size: size_of::<T>(), align: align_of::<T>(), is_native: true }
    }
}

/// An element's extent, and the offset of each of its `N` fields.
pub struct Placement<const N: usize> {
    /// That of the whole element.
    pub extent: Extent,
    /// In bytes.
    pub offsets: [u32; N],
}

impl<const N: usize> Placement<N> {
    /// Each field at the first aligned offset after the one before.
    pub const fn in_order(fields: [Extent; N]) -> Placement<N> {
        let (mut offsets, mut end, mut align, mut n) = ([0; N], 0usize, 1, 0);
        while n < N {
            let offset = end.next_multiple_of(fields[n].align);
            (offsets[n], end) = (offset as u32, offset + fields[n].size);
            align = if fields[n].align > align { fields[n].align } else { align };
            n += 1;
        }
        Placement { extent: Extent { size: end.next_multiple_of(align), align, is_native: false }, offsets }
    }

    /// A struct or a tuple. Each field comes with its offset on the host.
    pub const fn of_record(on_host: Extent, fields: [(usize, Extent); N]) -> Placement<N> {
        let (mut offsets, mut extents, mut is_native, mut n) = ([0; N], [on_host; N], true, 0);
        while n < N {
            (offsets[n], extents[n]) = (fields[n].0 as u32, fields[n].1);
            is_native &= extents[n].is_native;
            n += 1;
        }
        if is_native { Placement { extent: on_host, offsets } } else { Placement::in_order(extents) }
    }
}
