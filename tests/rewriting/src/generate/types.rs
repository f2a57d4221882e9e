//! The types that generated functions use. `program/library.rs` declares the structs and enums, and
//! [`Type::name`] gives each variant's Rust type.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    U32,
    U8,
    I64,
    Usize,
    U128,
    I128,
    Bool,
    Char,
    Point,
    Pair,
    Nest,
    Two,
    Ring,
    Slot,
    Bag,
    Couple,
    Triple,
    Flagged,
    Cells,
    Row,
    Long,
    Points,
    Grid,
    Maybes,
    Maybe,
    Spot,
    Parsed,
    Order,
    Suit,
    Shape,
    Either,
    /// `[u32]`, which occurs only behind a reference.
    Slice,
}

use Type::*;

pub const INTEGERS: &[Type] =
    &[U32, U32, U32, U32, U32, U32, U32, U32, U8, U8, U8, I64, I64, I64, Usize, U128, I128];
pub const AGGREGATES: &[Type] = &[
    Point, Point, Pair, Nest, Two, Ring, Slot, Bag, Couple, Triple, Cells, Row, Long, Long, Points, Grid,
    Maybes,
];
pub const ENUMS: &[Type] = &[Maybe, Maybe, Maybe, Spot, Parsed, Order, Suit, Shape, Shape, Either];
const OTHERS: &[Type] = &[Bool, Char, Flagged];

/// The syntax of a type's values and patterns.
#[derive(Clone, Copy)]
pub enum Form {
    Scalar,
    /// A variant with no fields.
    Unit(&'static str),
    /// A struct or variant with named fields: its name, and the names of the fields.
    Named(&'static str, &'static [&'static str]),
    /// A tuple struct or variant with its name, or a tuple if the name is empty.
    Numbered(&'static str),
    Array,
}

/// The syntax and the field types of a struct, a tuple, an array or one variant of an enum.
#[derive(Clone, Copy)]
pub struct Layout(pub Form, pub &'static [Type]);

impl Type {
    /// Returns the variant of `Type` that has this name.
    pub fn called(name: &str) -> Type {
        let mut all = [INTEGERS, AGGREGATES, ENUMS, OTHERS].into_iter().flatten();
        *all.find(|ty| format!("{ty:?}") == name).unwrap_or_else(|| panic!("no type is called {name}"))
    }

    pub fn name(self) -> &'static str {
        match self {
            U32 => "u32",
            U8 => "u8",
            I64 => "i64",
            Usize => "usize",
            U128 => "u128",
            I128 => "i128",
            Bool => "bool",
            Char => "char",
            Point => "Point",
            Pair => "Pair",
            Nest => "Nest",
            Two => "Two<u32>",
            Ring => "Ring",
            Slot => "Slot",
            Bag => "Bag",
            Couple => "(u32, u32)",
            Triple => "(u8, Point, u32)",
            Flagged => "(u32, bool)",
            Cells => "[u32; 2]",
            Row => "[u32; 3]",
            Long => "[u32; 5]",
            Points => "[Point; 2]",
            Grid => "[[u32; 2]; 2]",
            Maybes => "[Option<u32>; 2]",
            Maybe => "Option<u32>",
            Spot => "Option<Point>",
            Parsed => "Result<u32, u8>",
            Order => "Ordering",
            Suit => "Suit",
            Shape => "Shape",
            Either => "Either<u32, Pair>",
            Slice => "[u32]",
        }
    }

    pub fn is_integer(self) -> bool {
        INTEGERS.contains(&self)
    }

    pub fn is_enum(self) -> bool {
        ENUMS.contains(&self)
    }

    /// Returns the type's layout. An enum counts as a scalar, since no place expression reaches its fields.
    pub fn layout(self) -> Layout {
        match self {
            Point => Layout(Form::Named("Point", &["x", "y"]), &[U32, U32]),
            Nest => Layout(Form::Named("Nest", &["point", "cells", "flag"]), &[Point, Cells, Bool]),
            Two => Layout(Form::Named("Two", &["a", "b"]), &[U32, U32]),
            Ring => Layout(Form::Named("Ring", &["cells"]), &[Row]),
            Slot => Layout(Form::Named("Slot", &["key", "suit", "count"]), &[Maybe, Suit, U32]),
            Bag => Layout(Form::Named("Bag", &["cells", "scale"]), &[Cells, U32]),
            Pair => Layout(Form::Numbered("Pair"), &[U32, U8]),
            Couple => Layout(Form::Numbered(""), &[U32, U32]),
            Triple => Layout(Form::Numbered(""), &[U8, Point, U32]),
            Flagged => Layout(Form::Numbered(""), &[U32, Bool]),
            Cells | Slice => Layout(Form::Array, &[U32; 2]),
            Row => Layout(Form::Array, &[U32; 3]),
            Long => Layout(Form::Array, &[U32; 5]),
            Points => Layout(Form::Array, &[Point; 2]),
            Grid => Layout(Form::Array, &[Cells; 2]),
            Maybes => Layout(Form::Array, &[Maybe; 2]),
            _ => Layout(Form::Scalar, &[]),
        }
    }

    pub fn parts(self) -> &'static [Type] {
        self.layout().1
    }

    /// Returns the layouts of an enum's variants. Some names are bare and some are paths, to test both.
    pub fn variants(self) -> &'static [Layout] {
        use Form::{Named, Numbered, Unit};
        match self {
            Maybe => &[Layout(Numbered("Some"), &[U32]), Layout(Unit("None"), &[])],
            Spot => &[Layout(Numbered("Some"), &[Point]), Layout(Unit("Option::None"), &[])],
            Parsed => &[Layout(Numbered("Ok"), &[U32]), Layout(Numbered("Err"), &[U8])],
            Either => &[Layout(Numbered("Left"), &[U32]), Layout(Numbered("Either::Right"), &[Pair])],
            Suit => {
                &[Layout(Unit("Clubs"), &[]), Layout(Unit("Suit::Hearts"), &[]), Layout(Unit("Spades"), &[])]
            }
            Order => &[
                Layout(Unit("Ordering::Less"), &[]),
                Layout(Unit("Ordering::Equal"), &[]),
                Layout(Unit("std::cmp::Ordering::Greater"), &[]),
            ],
            Shape => &[
                Layout(Unit("Shape::Dot"), &[]),
                Layout(Numbered("Shape::Line"), &[U32]),
                Layout(Named("Shape::Rect", &["w", "h"]), &[U32, U8]),
                Layout(Numbered("Shape::At"), &[Point, Maybe]),
            ],
            _ => &[],
        }
    }

    /// Returns whether a place of this type is, or contains, a place of type `part`.
    pub fn contains(self, part: Type) -> bool {
        self == part || self.parts().iter().any(|inner| inner.contains(part))
    }

    /// Returns whether a pattern for this type can bind a `u32`.
    pub fn holds_word(self) -> bool {
        self == U32 || self.layout().holds_word() || self.variants().iter().any(|each| each.holds_word())
    }
}

impl Layout {
    pub fn holds_word(self) -> bool {
        self.1.iter().any(|part| part.holds_word())
    }

    /// Joins the text of the fields into an expression or a pattern.
    pub fn assemble(self, parts: &[String]) -> String {
        match self.0 {
            Form::Unit(name) => name.to_owned(),
            Form::Named(name, fields) => {
                let field = |(field, part): (_, &String)| match part == ".." {
                    true => part.clone(),
                    false => format!("{field}: {part}"),
                };
                format!("{name} {{ {} }}", fields.iter().zip(parts).map(field).collect::<Vec<_>>().join(", "))
            }
            Form::Numbered(name) => format!("{name}({})", parts.join(", ")),
            Form::Array | Form::Scalar => format!("[{}]", parts.join(", ")),
        }
    }
}
