//! Prints the message of a failed check as C++.
//!
//! A kernel records at most two values with a panic, the *details*. The library's own messages are data: pieces of
//! text, and places for the details. A user's message, such as `assert!(ok, "{x} is over {}", LIMIT)`, is a Rust closure,
//! since it may call any `Display` on any host value. C++ cannot run that. So this module calls the closure with probe
//! values and looks for them in the result: `-1234.625 is over 9` gives the pieces `x` and ` is over 9`. It checks the
//! pieces on further values. If they do not reproduce the closure's text, the message shows dots for all that varies.

use pitchstone_codegen::ir::{Message, Piece, Site, Type};

use super::names::literal;

/// Returns three probe values for the detail at `index`. The first differs from the other detail's, and is unlikely to
/// occur in a message's own text.
fn probes(ty: Type, index: usize) -> [u64; 3] {
    let reals = [[-1234.625, 0.375, 96.5], [-8765.125, 6.25, 0.75]][index];
    match ty {
        Type::Bool => [[1, 0, 1], [0, 1, 1]][index],
        Type::F32 => reals.map(|x| (x as f32).to_bits().into()),
        Type::F64 => reals.map(f64::to_bits),
        _ => [[0x8d5e_93c1_76a2_b4f9, 0x9b37_c8e4_15d6_a27f][index] >> (64 - ty.bits()), 3 + index as u64, 0],
    }
}

/// Splits a user's format into pieces. Returns `None` unless it shows each detail as `{}` does, or not at all.
fn reproduce(say: &impl Fn([u64; 2]) -> String, types: [Type; 2]) -> Option<Vec<Piece>> {
    let details = |probe: usize| [0, 1].map(|index| probes(types[index], index)[probe]);
    let mut pieces = vec![Piece::Text(say(details(0)))];
    for (index, ty) in types.into_iter().enumerate() {
        let texts = variations(say, types, index);
        if texts.iter().all(|text| *text == texts[0]) {
            continue;
        }
        // The support code cannot show a 16-bit float.
        (!matches!(ty, Type::F16 | Type::BF16)).then_some(())?;
        let detail = Piece::Detail(index, ty);
        let telling = detail.show(details(0));
        let split = |piece: Piece| match piece {
            Piece::Text(text) => text
                .split(&telling)
                .flat_map(|part| [detail.clone(), Piece::Text(part.into())])
                .skip(1)
                .collect(),
            other => vec![other],
        };
        pieces = pieces.into_iter().flat_map(split).collect();
        pieces.contains(&detail).then_some(())?;
    }
    let explains = |details: [u64; 2]| {
        pieces.iter().map(|piece| piece.show(details)).collect::<String>() == say(details)
    };
    (explains(details(1)) && explains(details(2))).then_some(pieces)
}

/// Returns the texts of a format for many values of the detail at `index`, with the other detail held constant.
fn variations(say: &impl Fn([u64; 2]) -> String, types: [Type; 2], index: usize) -> Vec<String> {
    let (ty, other) = (types[index], probes(types[1 - index], 1 - index)[1]);
    // Each first and last digit occurs, in any radix, so that no digit is taken for a part of the text.
    let spread = (0..16).map(|digit| (digit * 0x1111_1111_1111_1111u64) >> (64 - ty.bits()));
    let values = probes(ty, index).into_iter().chain(spread.filter(|_| ty != Type::Bool));
    values.map(|value| say(if index == 0 { [value, other] } else { [other, value] })).collect()
}

/// Returns the prefix and the suffix that all of a format's texts share, with dots between them.
fn abridge(say: &impl Fn([u64; 2]) -> String, types: [Type; 2]) -> Piece {
    let said = (0..2).flat_map(|index| variations(say, types, index));
    let texts: Vec<Vec<char>> = said.map(|text| text.chars().collect()).collect();
    let (first, shortest) = (&texts[0], texts.iter().map(Vec::len).min().unwrap_or(0));
    let start = (0..shortest).take_while(|&at| texts.iter().all(|text| text[at] == first[at])).count();
    let agrees = |back: &usize| texts.iter().all(|text| text[text.len() - back] == first[first.len() - back]);
    let end = first.len() - (1..=shortest - start).take_while(agrees).count();
    Piece::Text(format!("{}...{}", String::from_iter(&first[..start]), String::from_iter(&first[end..])))
}

fn pieces(message: &Message) -> Vec<Piece> {
    match message {
        Message::Pieces(pieces) => pieces.to_vec(),
        Message::Formatted { types, .. } => {
            let types = [0, 1].map(|index| types.get(index).copied().unwrap_or(Type::U64));
            let say = |details| message.show(details);
            reproduce(&say, types).unwrap_or_else(|| vec![abridge(&say, types)])
        }
    }
}

/// Returns the C++ initialiser list of strings that `Call::fail` takes. `details` are expressions of type `uint64_t`. Where the message shows a value in
/// some other way than `{}` does for a number, it has dots for all that varies.
pub fn list(site: &Site, details: [&str; 2]) -> String {
    let piece = |piece: &Piece| match *piece {
        Piece::Text(ref text) => (!text.is_empty()).then(|| literal(text)),
        Piece::Detail(index, ty) => Some(match (ty, details[index]) {
            (Type::Bool, bits) => format!("{bits} ? \"true\" : \"false\""),
            (Type::F32, bits) => format!("Number(bitcast<float>((uint32_t){bits}))"),
            (Type::F64, bits) => format!("Number(bitcast<double>({bits}))"),
            (_, bits) if ty.is_signed() => format!("Number((int64_t)({}){bits})", super::types::scalar(ty)),
            (_, bits) => format!("Number({bits})"),
        }),
    };
    let mut pieces = pieces(&site.message);
    match &mut pieces[..] {
        [Piece::Text(first), ..] => first.insert_str(0, &format!("{}: ", site.at)),
        _ => pieces.insert(0, Piece::Text(format!("{}: ", site.at))),
    }
    format!("{{{}}}", pieces.iter().filter_map(piece).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Piece {
        Piece::Text(text.into())
    }

    fn formatted(types: &[Type], say: fn(u64, u64) -> String) -> Vec<Piece> {
        let format = std::sync::Arc::new(move |details: &[u64]| say(details[0], details[1]));
        pieces(&Message::Formatted { types: types.into(), format })
    }

    #[test]
    fn each_detail_of_a_format_is_found() {
        let found = formatted(&[Type::F32, Type::I16], |a, b| {
            format!("{} of {}, so {0}", b as i16, f32::from_bits(a as u32))
        });
        let (a, b) = (Piece::Detail(0, Type::F32), Piece::Detail(1, Type::I16));
        assert_eq!(found, [text(""), b.clone(), text(" of "), a, text(", so "), b, text("")]);
        assert_eq!(formatted(&[], |_, _| "141 or 3".into()), [text("141 or 3")]);
        let found = formatted(&[Type::Bool, Type::U8], |a, b| format!("{}, {}", a != 0, b as u8));
        assert_eq!(
            found,
            [text(""), Piece::Detail(0, Type::Bool), text(", "), Piece::Detail(1, Type::U8), text("")]
        );
    }

    #[test]
    fn what_cannot_be_reproduced_is_left_out_and_never_made_up() {
        let rounded = formatted(&[Type::F32], |a, _| format!("é is {:.2}!", f32::from_bits(a as u32)));
        assert_eq!(rounded, [text("é is ...!")]);
        assert_eq!(formatted(&[Type::U8, Type::U32], |_, b| format!("mask {b:#x}")), [text("mask 0x...")]);
        assert_eq!(formatted(&[Type::U32], |a, _| format!("[{a:5}]")), [text("[...]")]);
        let half = formatted(&[Type::F16], |a, _| format!("<{}>", crate::prelude::f16::from_bits(a as u16)));
        assert_eq!(half, [text("<...>")]);
    }
}
