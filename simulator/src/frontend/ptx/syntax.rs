//! The syntax tree of a PTX module.

use std::collections::HashMap;

use super::real::FloatFormat;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    Bits,
    Unsigned,
    Signed,
    Float(FloatFormat),
    /// Two 16-bit floats in one register.
    Pair(FloatFormat),
    Predicate,
}

/// A PTX scalar type, such as `.u32` or `.f16x2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: TypeKind,
    pub bits: u32,
}

impl Type {
    pub const PREDICATE: Type = Type { kind: TypeKind::Predicate, bits: 1 };
    pub const U32: Type = Type { kind: TypeKind::Unsigned, bits: 32 };
    pub const U64: Type = Type { kind: TypeKind::Unsigned, bits: 64 };
    pub const F32: Type = Type { kind: TypeKind::Float(FloatFormat::F32), bits: 32 };

    /// Returns the type with this name, given without its leading dot.
    pub fn named(name: &str) -> Option<Type> {
        let (kind, bits) = match name {
            "pred" => (TypeKind::Predicate, 1),
            "f16" => (TypeKind::Float(FloatFormat::F16), 16),
            "bf16" => (TypeKind::Float(FloatFormat::BF16), 16),
            "f32" => (TypeKind::Float(FloatFormat::F32), 32),
            "f64" => (TypeKind::Float(FloatFormat::F64), 64),
            "f16x2" => (TypeKind::Pair(FloatFormat::F16), 32),
            "bf16x2" => (TypeKind::Pair(FloatFormat::BF16), 32),
            _ => match name.split_at_checked(1)? {
                (letter @ ("b" | "u" | "s"), bits @ ("8" | "16" | "32" | "64")) => {
                    let kinds = [("b", TypeKind::Bits), ("u", TypeKind::Unsigned), ("s", TypeKind::Signed)];
                    (kinds.into_iter().find(|(name, _)| *name == letter)?.1, bits.parse().ok()?)
                }
                _ => return None,
            },
        };
        Some(Type { kind, bits })
    }

    pub fn is_int(self) -> bool {
        matches!(self.kind, TypeKind::Bits | TypeKind::Unsigned | TypeKind::Signed)
    }

    pub fn is_signed(self) -> bool {
        self.kind == TypeKind::Signed
    }

    /// Returns the float format of a float or a packed pair.
    pub fn real(self) -> Option<FloatFormat> {
        match self.kind {
            TypeKind::Float(real) | TypeKind::Pair(real) => Some(real),
            _ => None,
        }
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// Returns the mask of the sign bit for a signed integer type, and zero for any other.
    #[inline]
    pub fn sign(self) -> u64 {
        u64::from(self.is_signed()) << (self.bits - 1)
    }

    /// Zero- or sign-extends a register's value of this type to 64 bits.
    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        ((bits & self.mask()) ^ self.sign()).wrapping_sub(self.sign())
    }

    /// Returns the integer that a register's value of this type represents.
    #[inline]
    pub fn int(self, bits: u64) -> i128 {
        i128::from((bits & self.mask()) ^ self.sign()) - i128::from(self.sign())
    }

    /// Clamps `value` to this integer type's range.
    #[inline]
    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign()), i128::from(self.mask() - self.sign())) as u64
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Literal {
    Int(u64),
    F32(u32),
    F64(u64),
}

impl Literal {
    /// Returns the literal's bits as a value of `ty`.
    pub fn bits(self, ty: Type) -> u64 {
        let nearest = |real: FloatFormat, x: f64| real.nearest(x);
        match (self, ty.kind) {
            (Literal::Int(x), TypeKind::Predicate) => (x != 0).into(),
            (Literal::Int(x), TypeKind::Float(real @ (FloatFormat::F32 | FloatFormat::F64))) => {
                nearest(real, x as i64 as f64)
            }
            (Literal::F32(x), TypeKind::Float(FloatFormat::F64)) => f64::from(f32::from_bits(x)).to_bits(),
            (Literal::F64(x), TypeKind::Float(real)) => nearest(real, f64::from_bits(x)),
            (Literal::F32(x), _) => x.into(),
            (Literal::Int(x) | Literal::F64(x), _) => x,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// A register, variable or label, and an offset to add to it.
    Name(&'a str, u64),
    /// One element of a vector register. The parser expands each use of a whole vector into a `Vector` of
    /// these.
    Element(&'a str, u32),
    /// `!p`.
    Not(&'a str),
    Literal(Literal),
    /// `d|p`.
    Pair(&'a str, &'a str),
    /// `{a, b}`.
    Vector(Vec<Operand<'a>>),
    /// `[a]`, or for a texture `[a, {x, y}]`.
    Address(Vec<Operand<'a>>),
    /// `(a, b)`.
    List(Vec<Operand<'a>>),
}

pub struct Instruction<'a> {
    pub line: u32,
    /// The predicate register, and the value that it must have.
    pub guard: Option<(&'a str, bool)>,
    /// The opcode with its modifiers, such as `ld.global.f32`.
    pub opcode: String,
    pub operands: Vec<Operand<'a>>,
}

/// Where a variable is declared to live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Global or constant memory.
    Global,
    Shared,
    Local,
    Param,
    /// A parameter or a result of a device function, in a register.
    Register,
}

pub struct Variable<'a> {
    pub line: u32,
    pub name: &'a str,
    pub storage: Storage,
    pub ty: Type,
    /// 1, or 2 or 4 for a vector of `ty`.
    pub lanes: u32,
    /// The alignment in bytes, a power of two.
    pub alignment: u32,
    /// The size, or `None` for an array of unstated length.
    pub bytes: Option<u32>,
    /// The initial values of the first elements: literals, or the addresses of other variables.
    pub initial: Vec<Operand<'a>>,
}

/// The operands of a `.loc` directive: a file's number, a line and a column.
pub type Position = [u64; 3];

pub enum Statement<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    /// The table of a `brx.idx`.
    Targets(&'a str, Vec<&'a str>),
    Scope(Vec<Statement<'a>>),
    /// Declares one register, or `count` numbered ones, as in `%r<100>`.
    Registers {
        name: &'a str,
        ty: Type,
        /// 1, or 2 or 4 for a vector of `ty`.
        lanes: u32,
        count: Option<u64>,
    },
    Variable(Variable<'a>),
    Location {
        at: Position,
        inlined_at: Option<Position>,
    },
}

#[derive(Default)]
pub struct Function<'a> {
    pub line: u32,
    pub name: &'a str,
    pub results: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    pub body: Vec<Statement<'a>>,
}

/// A parsed module. A declaration that could not be parsed is kept as its error, which fails only the kernels
/// that use it.
#[derive(Default)]
pub struct Unit<'a> {
    /// The kernels, by name.
    pub entries: Vec<(&'a str, Result<Function<'a>>)>,
    /// The device functions that have a body.
    pub functions: HashMap<&'a str, Result<Function<'a>>>,
    pub variables: Vec<Variable<'a>>,
    /// The errors of the other declarations that are unsupported, by name.
    pub unknown: HashMap<&'a str, Error>,
    pub files: HashMap<u64, &'a str>,
    /// The architecture that `.target` names, such as 90 for `sm_90`.
    pub target: Option<u32>,
}
