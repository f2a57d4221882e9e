//! A check's message as C++.
//!
//! A message is a Rust closure over two words, so its form is found by calling it: with telling values, read as each
//! type in turn, until one reading also explains what it says of other values.

use pitchstone_codegen::ir::{Scalar, Site, Type};

use super::names::literal;

/// The widest come first, since a narrow value cannot show what a wide one would.
const READINGS: [Type; 11] = {
    use Type::*;
    [U64, I64, F64, U32, I32, F32, U16, I16, U8, I8, Bool]
};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Detail(usize, Type),
}

/// Values of a type for the detail at `index`. The first is unlike the other detail's, and unlikely in any text.
fn probes(ty: Type, index: usize) -> [u64; 3] {
    let reals = [[-1234.625, 0.375, 96.5], [-8765.125, 6.25, 0.75]][index];
    match ty {
        Type::Bool => [[1, 0, 1], [0, 1, 1]][index],
        Type::F32 => reals.map(|x| (x as f32).to_bits().into()),
        Type::F64 => reals.map(f64::to_bits),
        _ => [[0x8d5e_93c1_76a2_b4f9, 0x9b37_c8e4_15d6_a27f][index] >> (64 - ty.bits()), 3 + index as u64, 0],
    }
}

fn show(ty: Type, bits: u64) -> String {
    let scalar = Scalar::new(ty, bits);
    match ty {
        Type::Bool => (bits != 0).to_string(),
        _ if ty.is_float() => scalar.float().to_string(),
        _ => scalar.int().to_string(),
    }
}

/// The message in pieces, if its details are simply shown as these types.
fn read_as(say: &impl Fn([u64; 2]) -> String, types: [Type; 2], shown: [bool; 2]) -> Option<Vec<Piece>> {
    let details = |probe: usize| [0, 1].map(|index| probes(types[index], index)[probe]);
    let mut pieces = vec![Piece::Text(say(details(0)))];
    for index in (0..2).filter(|&index| shown[index]) {
        let (detail, telling) = (Piece::Detail(index, types[index]), show(types[index], details(0)[index]));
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
        let text = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.clone(),
            Piece::Detail(index, ty) => show(ty, details[index]),
        };
        pieces.iter().map(text).collect::<String>() == say(details)
    };
    (explains(details(1)) && explains(details(2))).then_some(pieces)
}

fn pieces(say: impl Fn([u64; 2]) -> String) -> Vec<Piece> {
    // All that it says when one detail takes every probe.
    let said = [0, 1].map(|index| {
        let values = READINGS.into_iter().flat_map(|ty| probes(ty, index));
        values.map(|value| say(if index == 0 { [value, 7] } else { [7, value] })).collect::<Vec<_>>()
    });
    let shown = said.each_ref().map(|texts| texts.iter().any(|text| *text != texts[0]));
    let mut readings = READINGS.into_iter().flat_map(|first| READINGS.map(|second| [first, second]));
    readings.find_map(|types| read_as(&say, types, shown)).unwrap_or_else(|| {
        let texts: Vec<Vec<char>> = said.iter().flatten().map(|text| text.chars().collect()).collect();
        let (first, shortest) = (&texts[0], texts.iter().map(Vec::len).min().unwrap_or(0));
        let start = (0..shortest).take_while(|&at| texts.iter().all(|text| text[at] == first[at])).count();
        let agrees =
            |back: &usize| texts.iter().all(|text| text[text.len() - back] == first[first.len() - back]);
        let end = first.len() - (1..=shortest - start).take_while(agrees).count();
        vec![Piece::Text(format!(
            "{}...{}",
            String::from_iter(&first[..start]),
            String::from_iter(&first[end..])
        ))]
    })
}

/// The list that `Call::fail` takes. `details` are expressions of type `uint64_t`. Where the message shows a value in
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
    let pieces = pieces(|details| site.fault(details).to_string());
    format!("{{{}}}", pieces.iter().filter_map(piece).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Piece {
        Piece::Text(text.into())
    }

    #[test]
    fn each_detail_is_found_with_its_type() {
        let found = pieces(|[a, b]| format!("{} of {}, so {0}", b as i16, f32::from_bits(a as u32)));
        let (a, b) = (Piece::Detail(0, Type::F32), Piece::Detail(1, Type::I16));
        assert_eq!(found, [text(""), b.clone(), text(" of "), a, text(", so "), b, text("")]);
        assert_eq!(pieces(|_| "141 or 3".into()), [text("141 or 3")]);
        let found = pieces(|[a, b]| format!("{}, {}", a != 0, b as u8));
        assert_eq!(
            found,
            [text(""), Piece::Detail(0, Type::Bool), text(", "), Piece::Detail(1, Type::U8), text("")]
        );
    }

    #[test]
    fn what_cannot_be_reproduced_is_left_out_and_never_made_up() {
        let rounded = pieces(|[a, _]| format!("é is {:.2}!", f32::from_bits(a as u32)));
        assert_eq!(rounded, [text("é is ...!")]);
        assert_eq!(pieces(|[_, b]| format!("mask {b:#x}")), [text("mask 0x...")]);
        assert_eq!(pieces(|[a, _]| format!("[{a:5}]")), [text("[...]")]);
    }
}
