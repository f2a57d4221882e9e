//! The types that functions compute with. `program/library.rs` declares the structs.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    U32,
    U8,
    I64,
    Bool,
    Point,
    Pair,
    Nest,
    Two,
    Couple,
    Triple,
    Cells,
    Row,
    Points,
    Grid,
}

use Type::*;

pub const INTEGERS: [Type; 5] = [U32, U32, U32, U8, I64];
pub const AGGREGATES: [Type; 11] = [Point, Point, Pair, Nest, Two, Couple, Triple, Cells, Row, Points, Grid];

/// How a type is built of its parts.
#[derive(Clone, Copy)]
pub enum Form {
    Scalar,
    /// With the struct's name and those of its fields.
    Named(&'static str, &'static [&'static str]),
    /// A tuple struct with its name, or a tuple with none.
    Numbered(&'static str),
    Array,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            U32 => "u32",
            U8 => "u8",
            I64 => "i64",
            Bool => "bool",
            Point => "Point",
            Pair => "Pair",
            Nest => "Nest",
            Two => "Two<u32>",
            Couple => "(u32, u32)",
            Triple => "(u8, Point, u32)",
            Cells => "[u32; 2]",
            Row => "[u32; 3]",
            Points => "[Point; 2]",
            Grid => "[[u32; 2]; 2]",
        }
    }

    pub fn form(self) -> Form {
        match self {
            U32 | U8 | I64 | Bool => Form::Scalar,
            Point => Form::Named("Point", &["x", "y"]),
            Nest => Form::Named("Nest", &["point", "cells", "flag"]),
            Two => Form::Named("Two", &["a", "b"]),
            Pair => Form::Numbered("Pair"),
            Couple | Triple => Form::Numbered(""),
            Cells | Row | Points | Grid => Form::Array,
        }
    }

    pub fn parts(self) -> &'static [Type] {
        match self {
            U32 | U8 | I64 | Bool => &[],
            Point | Two | Couple | Cells => &[U32, U32],
            Pair => &[U32, U8],
            Nest => &[Point, Cells, Bool],
            Triple => &[U8, Point, U32],
            Row => &[U32; 3],
            Points => &[Point; 2],
            Grid => &[Cells; 2],
        }
    }

    pub fn contains(self, part: Type) -> bool {
        self == part || self.parts().iter().any(|inner| inner.contains(part))
    }

    /// A value or a pattern of this type, from one for each part.
    pub fn assemble(self, parts: &[String]) -> String {
        match self.form() {
            Form::Named(name, fields) => {
                let fields: Vec<_> =
                    fields.iter().zip(parts).map(|(field, part)| format!("{field}: {part}")).collect();
                format!("{name} {{ {} }}", fields.join(", "))
            }
            Form::Numbered(name) => format!("{name}({})", parts.join(", ")),
            Form::Array | Form::Scalar => format!("[{}]", parts.join(", ")),
        }
    }
}
