//! The offsets of an element's fields in device memory.
//!
//! A struct or a tuple has the host's layout, so a vector of them is copied as bytes. Rust does not specify
//! the layout of an enum, so on the device an enum has our own: its tag, and then the fields of all its
//! variants side by side. A type that contains an enum has its fields in declaration order, and is converted
//! element by element when it is copied.

/// The size and alignment of an element on the device.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The size in bytes.
    pub size: usize,
    /// The alignment in bytes.
    pub align: usize,
    /// Whether the layout is the host's, and any bytes are a valid value, apart from those of a `bool` or a
    /// `char`.
    pub is_native: bool,
}

impl Extent {
    /// Returns the extent of a `T` that has the host's layout.
    pub const fn native<T>() -> Extent {
        Extent { size: size_of::<T>(), align: align_of::<T>(), is_native: true }
    }
}

/// The extent of an element, and the offsets of its `N` fields.
pub struct Placement<const N: usize> {
    /// The size and alignment of the whole element.
    pub extent: Extent,
    /// The offset of each field, in bytes.
    pub offsets: [u32; N],
}

impl<const N: usize> Placement<N> {
    /// Lays the fields out in order, each at the next aligned offset, as `repr(C)` does.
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

    /// Lays out a struct or a tuple, given its extent on the host, and each field's host offset and device
    /// extent. It keeps the host's layout if all the fields do.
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
