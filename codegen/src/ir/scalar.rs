//! Scalar types and constants.

/// The type of one IR value. `usize` and `isize` are `U64` and `I64`.
///
/// `F16` and `BF16` are for storage: they can be loaded, stored, selected, bit-cast, added, subtracted,
/// multiplied, and cast to and from `F32` and `F64`. In memory a `Bool` is one byte, and any byte but zero
/// loads as true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Type {
    /// Returns the size in memory, in bytes.
    #[inline]
    pub const fn size(self) -> u32 {
        match self {
            Type::Bool | Type::U8 | Type::I8 => 1,
            Type::U16 | Type::I16 | Type::F16 | Type::BF16 => 2,
            Type::U32 | Type::I32 | Type::F32 => 4,
            Type::U64 | Type::I64 | Type::F64 => 8,
        }
    }

    /// Returns the number of bits in a value, which is 1 for `Bool`.
    #[inline]
    pub const fn bits(self) -> u32 {
        if matches!(self, Type::Bool) { 1 } else { self.size() * 8 }
    }

    /// Returns a mask of the low [`Type::bits`] bits.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Returns whether this is a signed integer type.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    /// Returns whether this is an unsigned integer type.
    #[inline]
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }

    /// Returns whether this is an integer type, which `Bool` is not.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Returns whether this is a float type of any width.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64) || self.is_half()
    }

    /// Returns whether this is `F16` or `BF16`.
    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Type::F16 | Type::BF16)
    }

    /// Returns the unsigned integer type of the same size.
    #[inline]
    pub const fn unsigned(self) -> Type {
        match self.size() {
            1 => Type::U8,
            2 => Type::U16,
            4 => Type::U32,
            _ => Type::U64,
        }
    }

    /// Returns the least and greatest value of an integer type or `Bool`.
    #[inline]
    pub const fn limits(self) -> (i128, i128) {
        let mask = self.mask() as i128;
        if self.is_signed() { (-(mask / 2) - 1, mask / 2) } else { (0, mask) }
    }
}

/// A constant: a type, and the value's bits zero-extended to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    ty: Type,
    bits: u64,
}

impl Scalar {
    /// Creates a constant of type `ty` from the low bits of `bits`.
    #[inline]
    pub const fn new(ty: Type, bits: u64) -> Scalar {
        Scalar { ty, bits: bits & ty.mask() }
    }

    /// Returns the constant's type.
    #[inline]
    pub const fn ty(self) -> Type {
        self.ty
    }

    /// Returns the constant's bits, zero-extended.
    #[inline]
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// Returns the value of an integer or `Bool` constant, sign-extended if its type is signed.
    #[inline]
    pub const fn int(self) -> i128 {
        let spare = 64 - self.ty.bits();
        if self.ty.is_signed() { ((self.bits << spare) as i64 >> spare) as i128 } else { self.bits as i128 }
    }

    /// Returns the value of a float constant. Every float type widens to `f64` exactly.
    #[inline]
    pub fn float(self) -> f64 {
        match self.ty {
            Type::F16 => half::f16::from_bits(self.bits as u16).to_f64(),
            Type::BF16 => half::bf16::from_bits(self.bits as u16).to_f64(),
            Type::F32 => f64::from(f32::from_bits(self.bits as u32)),
            _ => f64::from_bits(self.bits),
        }
    }
}

impl From<bool> for Scalar {
    #[inline]
    fn from(x: bool) -> Scalar {
        Scalar::new(Type::Bool, x.into())
    }
}

impl From<f32> for Scalar {
    #[inline]
    fn from(x: f32) -> Scalar {
        Scalar::new(Type::F32, x.to_bits().into())
    }
}

impl From<f64> for Scalar {
    #[inline]
    fn from(x: f64) -> Scalar {
        Scalar::new(Type::F64, x.to_bits())
    }
}
