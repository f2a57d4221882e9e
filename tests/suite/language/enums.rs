//! Compares enums, `Option`, `Result` and `Ordering` as run-time values with plain Rust.

use std::cmp;

use pitchstone::algorithms;
use pitchstone::prelude::*;

use super::{agree, assert_panics, cuda, mapped};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Element)]
pub enum Suit {
    Clubs,
    #[default]
    Hearts,
    Spades,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Element)]
pub enum Token {
    #[default]
    End,
    Number(i16),
    Pair(u8, u64),
    Card {
        suit: Suit,
        rank: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Element)]
pub enum Either<A, B> {
    Left(A),
    Right(B),
}

/// An enum whose discriminants have gaps, and ascend except for the last one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Element)]
#[repr(i16)]
pub enum Opcode {
    A = -300,
    B,
    C = 7,
    D,
    E,
    F,
    G = 1000,
    H = 999,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub struct Cell {
    pub count: u8,
    pub token: Token,
    pub weight: Option<f32>,
}

/// Returns random tokens of every variant. Their fields are small, so that many tokens are equal.
fn tokens(len: usize) -> Vec<Token> {
    let small = |token| match token {
        Token::Number(n) => Token::Number(n % 3),
        Token::Pair(a, b) => Token::Pair(a % 2, b % 3),
        Token::Card { suit, rank } => Token::Card { suit, rank: rank.map(|rank| rank % 2) },
        Token::End => Token::End,
    };
    random_vec(len).into_iter().map(small).collect()
}

both! {
    pub fn value(token: Token) -> Option<u64> {
        match token {
            Token::End | Token::Number(..0) => None,
            Token::Number(n) => Some(n as u64),
            Token::Pair(0, b) => Some(b),
            Token::Pair(a, b) if b > 0 => Some(a as u64 * 100 / b),
            Token::Card { suit: Suit::Spades, .. } => Some(50),
            Token::Card { suit, rank: Some(rank @ 1..) } => Some(suit as u64 + rank as u64),
            _ => None,
        }
    }

    pub fn next(token: Token) -> Token {
        match token {
            Token::Card { suit, rank: Some(rank) } => Token::Pair(rank, suit as u64),
            Token::Card { .. } => Token::default(),
            Token::Pair(a, b) => Token::Number(a as i16 - b as i16),
            Token::Number(_) | Token::End => Token::End,
        }
    }

    pub fn quotient(a: Token, b: Token) -> Option<u64> {
        let divisor = value(b).filter(|&b| b != 0)?;
        Some(value(a)? / divisor)
    }

    pub fn checked(a: Token, b: Token) -> Result<u64, Suit> {
        let Token::Card { suit, .. } = b else { return Ok(value(a).ok_or(Suit::Clubs)? + 1) };
        Err(suit)
    }

    pub fn statements((a, b): (Token, Token)) -> ([Option<u64>; 2], Result<u64, Suit>, [u64; 2], Token) {
        let mut chained = 0;
        if let Some(x) = value(a) && x > 0 && let Token::Pair(0, y) | Token::Pair(_, y @ 1..) = b {
            chained = 1000 / x + y;
        } else if let (Token::Number(x), Token::Number(y)) = (a, b) {
            chained = (x * y) as u64;
        }
        let (mut rest, mut total) = (a, 0);
        while let Some(x) = value(rest) {
            (rest, total) = (next(rest), total * 7 + x + 1);
        }
        let mut changed = b;
        match &mut changed {
            Token::Number(n) => *n += 5,
            Token::Card { rank: Some(rank), .. } => *rank ^= 3,
            Token::Card { rank, .. } => *rank = Some(9),
            other => *other = a,
        }
        // The division must not run when the result is `None`, and the payload stored for `None` must be
        // initialised.
        let lazy = (total > 0).then(|| { let mut n = 9999 / total; while n > 20 { n /= 3 } n });
        ([quotient(a, b), lazy], checked(a, b), [chained, total], changed)
    }

    pub fn comparisons((a, b): (Token, Token)) -> [bool; 10] {
        // `next` leaves stale values in the fields of the old variant, which the comparisons must ignore.
        let (c, d) = (next(a), next(b));
        [
            a == b, a < b, a >= b, c == d, c != d, c <= d, value(a) == value(b), value(a) < value(b),
            c == Token::End, matches!(a, Token::Card { suit, .. } if suit > Suit::default()),
        ]
    }

    pub fn flipped<A: Element, B: Element>(either: Either<A, B>) -> Either<B, A> {
        match either {
            Either::Left(a) => Either::Right(a),
            Either::Right(b) => Either::Left(b),
        }
    }

    pub fn nested(
        (x, op, order): (Either<Option<Option<bool>>, [Suit; 2]>, Opcode, cmp::Ordering),
    ) -> (Either<[Suit; 2], Option<Option<bool>>>, u8, [i32; 2], cmp::Ordering) {
        let class = match x {
            Either::Left(None) => 0,
            Either::Left(Some(None)) => 1,
            Either::Left(Some(Some(flag))) => 2 + flag as u8,
            Either::Right([Suit::Hearts, other] | [other, Suit::Hearts]) => 10 + other as u8,
            Either::Right(_) => 20 + (op == Opcode::H) as u8,
        };
        (flipped(x), class, [op as i32 + op as u8 as i32, order as i32], order.reverse())
    }

    pub fn join(a: Option<(u32, u32)>, b: Option<(u32, u32)>) -> Option<(u32, u32)> {
        match (a, b) {
            (Some((first, _)), Some((_, last))) => Some((first, last)),
            (either, None) | (None, either) => either,
        }
    }
}

/// The state of a lexer that uses imported variants, methods, and `Option`s that change in place.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub enum State {
    Start,
    Word { first: char, len: u8 },
    Number(u32),
    Failed(Option<char>),
}

#[kernel(host)]
impl State {
    const EMPTY: State = State::Word { first: '_', len: 0 };

    fn feed(&mut self, c: char) -> Option<State> {
        use State::*;
        let (next, done) = match (*self, c) {
            (Failed(_), _) => return None,
            (Start, 'a'..='z' | 'é') => (State::Word { first: c, len: 1 }, None),
            (Start, '_') => (Self::EMPTY, None),
            (Start, digit @ '0'..='9') => (Number(digit as u32 - '0' as u32), None),
            (Word { first, len }, 'a'..='z' | '0'..='9') => (Self::Word { first, len: len + 1 }, None),
            (Number(n), '0'..='9') if n < 100 => (Number(10 * n + c as u32 - 48), None),
            (Start, ' ') => (Start, None),
            (other, ' ') => (Start, Some(other)),
            _ => (Failed(Some(c).filter(|c| c.is_ascii())), None),
        };
        *self = next;
        done
    }
}

#[kernel(host)]
fn lex(text: [char; 9]) -> ([Option<State>; 3], State, Option<char>, u32) {
    let (mut tokens, mut count, mut state) = ([None; 3], 0, State::Start);
    let (mut previous, mut score) = (None, 0);
    for c in text {
        if let Some(token) = state.feed(c) {
            tokens[count % 3] = Some(token);
            count += 1;
        }
        score += match previous.replace(c) {
            Some(' ') => *previous.get_or_insert('?') as u32,
            Some(same) if same == c => previous.take().is_some() as u32,
            _ => matches!(c, 'a' | '1') as u32,
        };
    }
    if let Some(State::Number(n)) = &mut tokens[0] {
        *n += 1000;
    }
    (tokens, state, previous, score)
}

#[test]
fn a_lexer_matches_characters_and_keeps_its_state_in_an_enum() {
    let letter = |n: u8| "az109   _é+€a1a1 9  ".chars().nth(n as usize % 20).unwrap();
    let texts: Vec<[char; 9]> =
        random_vec::<[u8; 9]>(1000).into_iter().map(|text| text.map(letter)).collect();
    agree(lex, kernel_fn!(|text: [char; 9]| lex(text)), &texts);
}

fn pairs() -> Vec<(Token, Token)> {
    tokens(1500).into_iter().zip(tokens(1500)).collect()
}

#[test]
fn every_statement_takes_enums_apart() {
    agree(host::statements, device::statements, &pairs());
}

#[test]
fn derived_comparisons_ignore_the_fields_of_other_variants() {
    agree(host::comparisons, device::comparisons, &pairs());
}

#[test]
fn enums_nest_take_parameters_and_cast_to_their_discriminants() {
    agree(host::nested, device::nested, &random_vec(500));
}

#[test]
fn a_comparison_that_a_kernel_would_get_wrong_is_refused() {
    #[derive(Clone, Copy, Element)]
    enum Late {
        A,
        B,
        C,
        D,
        E,
        F,
        G(u8),
        H,
    }

    impl PartialEq for Late {
        fn eq(&self, other: &Late) -> bool {
            std::mem::discriminant(self) == std::mem::discriminant(other)
        }
    }
    let ordered = Capture::new(kernel_fn!(|xs: Pull<(u8, Opcode)>| xs.map(|x| x < xs[0]).push())).source();
    assert!(ordered.unwrap_err().to_string().contains("discriminants that do not ascend"));
    let equal = Capture::new(kernel_fn!(|xs: Pull<Late>| xs.map(|x| x == xs[0]).push())).source();
    assert!(equal.unwrap_err().to_string().contains("its `PartialEq` does something else"));
}

#[test]
fn unwrapping_none_panics_with_rusts_words() {
    let unwrap = kernel_fn!(|(a, b): (Option<u8>, Option<u8>)| a.unwrap() + b.expect("no b"));
    assert_eq!(mapped::<(Option<u8>, Option<u8>), u8>(unwrap, &[(Some(1), Some(2))]).unwrap(), [3]);
    assert_panics(
        mapped::<(Option<u8>, Option<u8>), u8>(unwrap, &[(None, Some(2))]),
        "called `Option::unwrap()` on a `None` value",
    );
    assert_panics(mapped::<(Option<u8>, Option<u8>), u8>(unwrap, &[(Some(1), None)]), "no b");
}

#[test]
fn enums_are_arguments_uniforms_and_parts_of_a_mutable() -> pitchstone::Result<()> {
    #[kernel]
    fn step(cells: Mutable<Cell>, old: Token, new: Uniform<Token>, extra: Option<usize>) -> Push<Token> {
        Pull::indices(cells.len()).for_each(|i| {
            if cells[i].token == old {
                cells[i].token = new.get();
                cells[i].count += 1;
            } else {
                cells[i].weight = cells[i].weight.map(|w| w * 2.0).xor(extra.map(|n| n as f32));
            }
        });
        let scratch = Mutable::filled(extra.unwrap_or(1), Token::Pair(4, 5));
        scratch.pull().chain(Pull::once(old)).push()
    }
    let cuda = cuda();
    let mut host: Vec<Cell> = random_vec::<Cell>(77)
        .into_iter()
        .zip(tokens(77))
        .map(|(cell, token)| Cell { token, ..cell })
        .collect();
    let (step, mut cells, mut new) =
        (cuda.capture(64, step)?, cuda.copy_in(&host)?, cuda.uniform(Token::End)?);
    let card = Token::Card { suit: Suit::Spades, rank: Some(200) };
    for (old, to, extra) in [(Token::End, card, None), (card, Token::Number(-9), Some(3))] {
        new.set(to)?;
        let mut out = cuda.vector(extra.unwrap_or(1) + 1)?;
        let graph = cuda.record(|| step.launch((cells.slice_mut(1..)?, old, &new, extra), &mut out))?;
        graph.launch()?;
        for cell in &mut host[1..] {
            if cell.token == old {
                (cell.token, cell.count) = (to, cell.count + 1);
            } else {
                cell.weight = cell.weight.map(|w| w * 2.0).xor(extra.map(|n| n as f32));
            }
        }
        assert_eq!((cells.copy_out()?, new.get()?), (host.clone(), to));
        assert_eq!(out.copy_out()?, [vec![Token::Pair(4, 5); extra.unwrap_or(1)], vec![old]].concat());
    }
    Ok(())
}

#[test]
fn enums_are_stored_sorted_scanned_and_reduced() -> pitchstone::Result<()> {
    type Span = Option<(u32, u32)>;

    #[kernel]
    fn rows(xs: Pull<Token>) -> (Push<Token>, Push<(Span, Span)>, Push<Token>) {
        let latest = xs.grid_scan(Token::End, |a, b| if b == Token::End { a } else { b });
        let (sorted, spans) = xs.chunks(75).per_block(|row| {
            let moved = row.map(device::next).compute().rev();
            let spans = row.enumerate().map(|(i, x)| device::value(x).map(|_| (i as u32, i as u32)));
            let scanned = spans.scan(None, device::join);
            (moved.sort(), (spans.reduce(None, device::join), scanned[row.len() / 2]))
        });
        (sorted, spans, latest)
    }
    let (cuda, host) = (cuda(), tokens(700));
    let (sorted, spans, latest) = cuda.capture(64, rows)?.call((&cuda.copy_in(&host)?,))?;
    let last_of = |end| host[..=end].iter().copied().rfind(|&x| x != Token::End).unwrap_or_default();
    assert_eq!(latest.copy_out()?, (0..host.len()).map(last_of).collect::<Vec<_>>());
    let (sorted, spans) = (sorted.copy_out()?, spans.copy_out()?);
    for ((row, sorted), spans) in host.chunks(75).zip(sorted.chunks(75)).zip(spans) {
        let mut expected: Vec<Token> = row.iter().copied().map(host::next).collect();
        expected.sort();
        let span = |row: &[Token]| {
            (0..).zip(row).map(|(i, &x)| host::value(x).map(|_| (i, i))).fold(None, host::join)
        };
        assert_eq!((sorted, spans), (&expected[..], (span(row), span(&row[..=row.len() / 2]))));
    }
    Ok(())
}

/// The algorithms size their tiles by the element, and this element is 21 times larger on the device than on
/// the host.
#[test]
fn the_algorithms_move_an_enum_of_many_variants() -> pitchstone::Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    enum Four<T> {
        A(T),
        B(T),
        C(T),
        D(T),
    }
    type Wide = Four<Four<Four<u8>>>;
    assert_eq!((size_of::<Wide>(), device_size_of::<Wide>()), (4, 85));

    let (cuda, host) = (cuda(), random_vec::<Wide>(90));
    let mut values = cuda.copy_in(&host)?;
    let kept = algorithms::filter(&values, kernel_fn!(|x: Wide| matches!(x, Four::B(_))))?;
    assert_eq!(
        kept.copy_out()?,
        host.iter().copied().filter(|x| matches!(x, Four::B(_))).collect::<Vec<_>>()
    );
    let columns = (0..90).map(|i| host[i % 9 * 10 + i / 9]);
    assert_eq!(algorithms::transpose(&values, 9, 10)?.copy_out()?, columns.collect::<Vec<_>>());
    algorithms::sort_pairs(&mut cuda.copy_in(&(0..90u8).rev().collect::<Vec<_>>())?, &mut values)?;
    assert_eq!(values.copy_out()?, host.into_iter().rev().collect::<Vec<_>>());
    Ok(())
}

#[test]
fn an_enum_that_is_known_at_capture_keeps_one_arm() {
    #[derive(Clone, Copy)]
    enum Mode {
        Plain,
        Named(&'static str),
    }

    const OPERATOR: char = '*';

    #[kernel]
    fn scaled(x: u32, #[comptime] mode: Mode, #[comptime] limit: Option<u32>, suit: Suit) -> u32 {
        let factor = match mode {
            Mode::Plain => 1,
            Mode::Named(name) => comptime!(name.len() as u32),
        };
        let factor = match OPERATOR {
            '+' | '-' => 1,
            _ => factor,
        };
        let bound = if let Some(limit) = limit { limit } else { u32::MAX };
        // An `Element` whose value is known at capture can be passed back to host code.
        (x * factor).min(bound) + comptime!(format!("{:?}", suit).len() as u32)
    }
    let (named, suit) = (Mode::Named("abc"), Suit::Clubs);
    let both =
        kernel_fn!(|x: u32| (scaled(x, named, Some(20), suit), scaled(x, Mode::Plain, None, Suit::Hearts)));
    agree(|x: u32| ((3 * x).min(20) + 5, x + 6), both, &[0, 6, 7, 1000]);
}
