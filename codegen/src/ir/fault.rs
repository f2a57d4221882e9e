//! Faults: how a kernel reports what would be a panic in Rust.
//!
//! A kernel never traps, since that would destroy the CUDA context. A failed [`Op::Check`](super::Op::Check)
//! writes the number of its [`Site`] and two words, the *details*, to the launch's [`FaultRecord`]. The host
//! reads the record later, and formats the site's [`Message`] with the details to make a [`Fault`].

use std::fmt;
use std::sync::Arc;

use super::{Format, Location, Scalar, Type};

/// An index into [`Kernel::sites`](super::Kernel::sites).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub u32);

/// One check in the user's source.
#[derive(Clone, Debug)]
pub struct Site {
    /// The line of Rust that makes the check.
    pub at: Location,
    /// The kind of error that the check detects.
    pub kind: CheckKind,
    /// The message to show if the check fails.
    pub message: Message,
}

/// The kind of error that a check detects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CheckKind {
    /// An index outside its array, or a coordinate outside its surface.
    Bounds,
    /// Lengths that do not suit an operation on arrays, such as unequal lengths in a `zip`.
    Shape,
    /// An integer divisor of zero.
    Division,
    /// A result that does not fit its type, where Rust panics even in a release build.
    Overflow,
    /// An argument outside a function's domain, such as a negative argument of `isqrt`.
    Domain,
    /// The user's own `assert!` or `panic!`.
    Assertion,
}

/// The message of a failed check. The device records only two words, the *details*, and the host formats
/// them.
#[derive(Clone)]
pub enum Message {
    /// A sequence of literal text and details. All of the library's messages have this form.
    Pieces(Arc<[Piece]>),
    /// A user's format string. It may use any specifier or the user's own `Display`, so only Rust can format
    /// it.
    Formatted {
        /// The type of each detail that the format reads. There are at most two.
        types: Arc<[Type]>,
        /// Formats the message from both details.
        format: Format,
    },
}

/// A part of a [`Message`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    /// Literal text.
    Text(String),
    /// The detail at this position, read as this type and formatted as by `{}`.
    Detail(usize, Type),
}

/// The device memory in which a launch records its first fault. It starts as zeros.
///
/// A failing thread claims the record by an atomic compare-and-swap of `site` from zero, and then writes the
/// details.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct FaultRecord {
    /// The failed check's [`SiteId`] plus one, or zero if no check has failed.
    pub site: u64,
    /// The check's details.
    pub details: [u64; 2],
}

/// A failed check or a kernel that a pass refused, ready to show to the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The line of Rust at fault.
    pub at: Location,
    /// The formatted message.
    pub message: String,
}

impl Site {
    /// Returns the fault that this check reports for these details.
    pub fn fault(&self, details: [u64; 2]) -> Fault {
        Fault { at: self.at, message: self.message.show(details) }
    }
}

impl Message {
    /// Creates a message of literal text. Braces in `text` have no special meaning.
    pub fn text(text: &str) -> Message {
        Message::Pieces([Piece::Text(text.to_owned())].into())
    }

    /// Creates a message in which `{0}` and `{1}` stand for the details, read as `U64`s.
    pub fn template(mut text: &str) -> Message {
        let hole = |text: &str| {
            (0..).zip(["{0}", "{1}"]).filter_map(|(detail, hole)| Some((text.find(hole)?, detail))).min()
        };
        let mut pieces = Vec::new();
        while let Some((at, detail)) = hole(text) {
            pieces.extend([Piece::Text(text[..at].to_owned()), Piece::Detail(detail, Type::U64)]);
            text = &text[at + "{0}".len()..];
        }
        pieces.push(Piece::Text(text.to_owned()));
        Message::Pieces(pieces.into())
    }

    /// Formats the message with these details.
    pub fn show(&self, details: [u64; 2]) -> String {
        match self {
            Message::Pieces(pieces) => pieces.iter().map(|piece| piece.show(details)).collect(),
            Message::Formatted { format, .. } => format(&details),
        }
    }
}

impl Piece {
    /// Formats the piece with these details.
    pub fn show(&self, details: [u64; 2]) -> String {
        match *self {
            Piece::Text(ref text) => text.clone(),
            Piece::Detail(at, Type::Bool) => (details[at] != 0).to_string(),
            Piece::Detail(at, Type::F64) => f64::from_bits(details[at]).to_string(),
            Piece::Detail(at, ty) if ty.is_float() => {
                (Scalar::new(ty, details[at]).float() as f32).to_string()
            }
            Piece::Detail(at, ty) => Scalar::new(ty, details[at]).int().to_string(),
        }
    }
}

/// A closure cannot be printed, so a user's format is shown by its output for details of zero. That output
/// includes every host value that the closure captured.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Message::Pieces(pieces) => f.debug_tuple("Pieces").field(pieces).finish(),
            Message::Formatted { types, .. } => f
                .debug_struct("Formatted")
                .field("types", types)
                .field("at_zero", &self.show([0; 2]))
                .finish(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.at, self.message)
    }
}

impl std::error::Error for Fault {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_shows_its_details_wherever_it_names_them() {
        assert_eq!(
            Message::template("{1} of {0}, {2} {1}").show([u64::MAX, 7]),
            format!("7 of {}, {{2}} 7", u64::MAX)
        );
        assert_eq!(Message::text("{0}").show([1, 2]), "{0}");
    }

    #[test]
    fn a_detail_shows_as_its_type_does() {
        let show = |ty, bits| Piece::Detail(1, ty).show([9, bits]);
        assert_eq!([show(Type::I8, 0xfe), show(Type::Bool, 1)], ["-2", "true"]);
        assert_eq!([show(Type::F32, 0.1f32.to_bits().into()), show(Type::F64, 0.1f64.to_bits())], ["0.1"; 2]);
    }
}
