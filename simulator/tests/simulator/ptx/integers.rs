//! Integer instructions. The references work bit by bit, as the PTX manual's own descriptions do.

use super::Cases;

#[test]
fn c_operators_of_every_width_agree_with_rust() {
    let mut cases = Cases::default();
    macro_rules! operators {
        ($($ty:ident $unsigned:ident),*) => {$({
            let (ty, bits) = (stringify!($ty), $ty::BITS);
            let mut case = |expression: &str, f: fn($ty, $ty, $ty) -> Option<$ty>| {
                let expected = move |[a, b, c]: [u64; 3]| Some(f(a as $ty, b as $ty, c as $ty)? as $unsigned as u64);
                cases.exact(ty, &format!("({ty})({expression})"), expected);
            };
            case("(u64)a * b + c - ((u64)a ^ (~b | c & a))", |a, b, c| {
                Some(a.wrapping_mul(b).wrapping_add(c).wrapping_sub(a ^ (!b | c & a)))
            });
            case("a / b", |a, b, _| a.checked_div(b));
            case("a % b", |a, b, _| a.checked_rem(b));
            case("a / 7 + a % 10", |a, _, _| Some(a / 7 + a % 10));
            case(&format!("(u64)a << (b & {0}) ^ a >> (c & {0})", bits - 1), |a, b, c| {
                Some(a.wrapping_shl(b as u32) ^ a.wrapping_shr(c as u32))
            });
            case("(a < b ? a : b) ^ (a > c ? a : c)", |a, b, c| Some(a.min(b) ^ a.max(c)));
            case("(a < b) + 2 * (a <= c) + 4 * (b == c) + 8 * (a != c && b >= c)", |a, b, c| {
                Some((a < b) as $ty + 2 * (a <= c) as $ty + 4 * (b == c) as $ty + 8 * (a != c && b >= c) as $ty)
            });
            case(&format!("(unsigned __int128)a * b >> {bits}"), |a, b, _| {
                Some(((a as u128).wrapping_mul(b as u128) >> $ty::BITS) as $ty)
            });
            cases.exact(ty, "(i64)a + (i8)b + (u16)c", |[a, b, c]| {
                Some((a as $ty as u64).wrapping_add(b as $ty as i8 as u64).wrapping_add(c as $ty as u16 as u64))
            });
            cases.exact(ty, "(f32)a", |[a, ..]| Some((a as $ty as f32).to_bits().into()));
            cases.exact(ty, "(f64)a", |[a, ..]| Some((a as $ty as f64).to_bits()));
        })*};
    }
    operators!(u8 u8, i8 u8, u16 u16, i16 u16, u32 u32, i32 u32, u64 u64, i64 u64);
    cases.exact("u64", "(u64)(((unsigned __int128)a << 64 | b) / (c | 1))", |[a, b, c]| {
        Some(((u128::from(a) << 64 | u128::from(b)) / u128::from(c | 1)) as u64)
    });
    cases.exact("u64", "__popcll(a) + 100 * __clzll(b) + 10000 * __ffsll(c)", |[a, b, c]| {
        Some((a.count_ones() + 100 * b.leading_zeros() + 10000 * ((c.trailing_zeros() + 1) % 65)).into())
    });
    cases.exact("u64", "__brevll(a)", |[a, ..]| Some(a.reverse_bits()));
    cases.exact("i64", "llabs(a)", |[a, ..]| Some((a as i64).unsigned_abs()));
    cases.check("operators");
}

fn bit(x: u32, i: u32) -> u32 {
    x >> i & 1
}

fn of_bits(f: impl Fn(u32) -> u32) -> u32 {
    (0..32).map(|i| f(i) << i).sum()
}

/// Byte `i` of the result is byte `pick(i)` of `b` above `a`.
fn of_bytes(a: u32, b: u32, pick: impl Fn(u32) -> u32) -> u32 {
    (0..4).map(|i| ([a, b][pick(i) as usize / 4] >> (pick(i) % 4 * 8) & 0xff) << (8 * i)).sum()
}

fn wide(x: u32) -> i64 {
    (x as i32).into()
}

fn low24(x: u32) -> i64 {
    wide(x << 8) >> 8
}

#[test]
fn instructions_mean_what_the_manual_says() {
    type Meaning = fn(u32, u32, u32) -> u32;
    let table: &[(&str, Meaning)] = &[
        ("shl.b32 %0, %1, %2", |a, b, _| if b < 32 { a << b } else { 0 }),
        ("shr.u32 %0, %1, %2", |a, b, _| if b < 32 { a >> b } else { 0 }),
        ("shr.s32 %0, %1, %2", |a, b, _| (a as i32 >> b.min(31)) as u32),
        ("shf.l.wrap.b32 %0, %1, %1, %2", |a, b, _| a.rotate_left(b)),
        ("shf.r.wrap.b32 %0, %1, %1, %2", |a, b, _| a.rotate_right(b)),
        ("shf.l.clamp.b32 %0, %1, %2, %3", |a, b, c| b.unbounded_shl(c) | a.unbounded_shr(32 - c.min(32))),
        ("shf.r.clamp.b32 %0, %1, %2, %3", |a, b, c| b.unbounded_shl(32 - c.min(32)) | a.unbounded_shr(c)),
        ("add.sat.s32 %0, %1, %2", |a, b, _| (a as i32).saturating_add(b as i32) as u32),
        ("sub.sat.s32 %0, %1, %2", |a, b, _| (a as i32).saturating_sub(b as i32) as u32),
        ("mad.hi.sat.s32 %0, %1, %2, %3", |a, b, c| {
            (((wide(a) * wide(b)) >> 32) as i32).saturating_add(c as i32) as u32
        }),
        ("mul24.lo.s32 %0, %1, %2", |a, b, _| (low24(a) * low24(b)) as u32),
        ("mad24.hi.s32 %0, %1, %2, %3", |a, b, c| (((low24(a) * low24(b)) >> 16) as u32).wrapping_add(c)),
        ("sad.s32 %0, %1, %2, %3", |a, b, c| (a as i32).abs_diff(b as i32).wrapping_add(c)),
        ("max.relu.s32 %0, %1, %2", |a, b, _| (a as i32).max(b as i32).max(0) as u32),
        ("add.cc.u32 %0, %1, %2; addc.u32 %0, 0, 0", |a, b, _| a.overflowing_add(b).1.into()),
        ("sub.cc.u32 %0, %1, %2; subc.u32 %0, 5, 0", |a, b, _| 5 - u32::from(a < b)),
        ("dp4a.s32.u32 %0, %1, %2, %3", |a, b, c| {
            (0..4).fold(c, |sum, i| {
                sum.wrapping_add_signed(i32::from(a.to_le_bytes()[i] as i8) * i32::from(b.to_le_bytes()[i]))
            })
        }),
        ("dp2a.hi.u32.u32 %0, %1, %2, %3", |a, b, c| {
            c.wrapping_add((a & 0xffff) * (b >> 16 & 0xff) + (a >> 16) * (b >> 24))
        }),
        ("cnot.b32 %0, %1", |a, _, _| (a == 0).into()),
        ("lop3.b32 %0, %1, %2, %3, 0x1a", |a, b, c| (a & b | c) ^ a),
        ("brev.b32 %0, %1", |a, _, _| of_bits(|i| bit(a, 31 - i))),
        ("clz.b32 %0, %1", |a, _, _| a.leading_zeros()),
        ("bfind.u32 %0, %1", |a, _, _| (0..32).rfind(|&i| bit(a, i) == 1).unwrap_or(!0)),
        ("bfind.shiftamt.s32 %0, %1", |a, _, _| {
            (0..32).find(|&i| bit(a, 31 - i) != bit(a, 31)).unwrap_or(!0)
        }),
        ("fns.b32 %0, %1, 3, 2", |a, _, _| (3..32).filter(|&i| bit(a, i) == 1).nth(1).unwrap_or(!0)),
        ("bfe.u32 %0, %1, %2, %3", |a, b, c| {
            of_bits(|i| if i < c & 255 && i + (b & 255) < 32 { bit(a, i + (b & 255)) } else { 0 })
        }),
        ("bfe.s32 %0, %1, %2, %3", |a, b, c| match (b & 255, c & 255) {
            (_, 0) => 0,
            (start, len) => of_bits(|i| bit(a, (start + i.min(len - 1)).min(31))),
        }),
        ("bfi.b32 %0, %1, %2, %3, 9", |a, b, c| {
            of_bits(|i| if i.wrapping_sub(c & 255) < 9 { bit(a, i - (c & 255)) } else { bit(b, i) })
        }),
        ("bmsk.clamp.b32 %0, %1, %2", |a, b, _| of_bits(|i| (a <= i && i - a < b).into())),
        ("bmsk.wrap.b32 %0, %1, %2", |a, b, _| of_bits(|i| (a % 32 <= i && i - a % 32 < b % 32).into())),
        ("szext.clamp.s32 %0, %1, %2", |a, b, _| if b == 0 { 0 } else { of_bits(|i| bit(a, i.min(b - 1))) }),
        ("prmt.b32 %0, %1, %2, %3", |a, b, c| {
            let plain = of_bytes(a, b, |i| c >> (4 * i) & 7);
            of_bits(|i| bit(plain, if bit(c, i / 8 * 4 + 3) == 1 { i | 7 } else { i }))
        }),
        ("prmt.b32.f4e %0, %1, %2, %3", |a, b, c| of_bytes(a, b, |i| c % 4 + i)),
        ("prmt.b32.b4e %0, %1, %2, %3", |a, b, c| of_bytes(a, b, |i| (c % 4 + 8 - i) % 8)),
        ("prmt.b32.rc8 %0, %1, %2, %3", |a, b, c| of_bytes(a, b, |_| c % 4)),
        ("prmt.b32.ecl %0, %1, %2, %3", |a, b, c| of_bytes(a, b, |i| i.max(c % 4))),
        ("prmt.b32.ecr %0, %1, %2, %3", |a, b, c| of_bytes(a, b, |i| i.min(c % 4))),
        ("prmt.b32.rc16 %0, %1, %2, %3", |a, b, c| of_bytes(a, b, |i| c % 2 * 2 + i % 2)),
        ("cvt.sat.s8.s32 %0, %1", |a, _, _| (a as i32).clamp(-128, 127) as u32),
        ("cvt.sat.u16.s32 %0, %1", |a, _, _| (a as i32).clamp(0, 65535) as u32),
        ("cvt.s16.u32 %0, %1", |a, _, _| a as i16 as u32),
        ("cvt.u16.s8 %0, %1", |a, _, _| (a as i8 as u16).into()),
        ("set.hi.u32.u32 %0, %1, %2", |a, b, _| if a > b { !0 } else { 0 }),
        ("slct.b32.s32 %0, %1, %2, %3", |a, b, c| if c as i32 >= 0 { a } else { b }),
        (
            "setp.eq.u32 p, %3, 1; setp.lt.or.s32 p|q, %1, %2, !p; selp.b32 %0, 1, 0, q; @p add.u32 %0, %0, 2",
            |a, b, c| u32::from(wide(a) >= wide(b) || c != 1) + 2 * u32::from(wide(a) < wide(b) || c != 1),
        ),
        (".reg .b8 w, x, y, z; mov.b32 {w, x, y, z}, %1; mov.b32 %0, {z, y, x, w}", |a, _, _| a.swap_bytes()),
        (
            "T: .branchtargets A, B, A, C; and.b32 %0, %1, 3; brx.idx %0, T; \
             A: add.u32 %0, %0, 10; B: add.u32 %0, %0, 100; C: not.b32 %0, %0",
            |a, _, _| ![110, 101, 112, 3][a as usize % 4],
        ),
    ];
    let mut cases = Cases::default();
    for &(instruction, meaning) in table {
        // The result may share a register with an operand, so the operands are copied first.
        let guarded = ".reg .b32 s<4>; mov.b32 s1, %1; mov.b32 s2, %2; mov.b32 s3, %3; ".to_owned()
            + &instruction.replace("%1", "s1").replace("%2", "s2").replace("%3", "s3");
        let expected = move |[a, b, c]: [u64; 3]| Some(meaning(a as u32, b as u32, c as u32).into());
        cases.exact("u32", &Cases::asm("u32", "u32", &guarded), expected);
    }
    let count = |b: u64| u32::from(b as u16);
    let shift =
        |ty: &str, op: &str| Cases::asm(ty, ty, &format!(".reg .b32 n; cvt.u32.u16 n, %2; {op} %0, %1, n"));
    cases.exact("u16", &shift("u16", "shr.s16"), move |[a, b, _]| {
        Some(((a as i16 >> count(b).min(15)) as u16).into())
    });
    cases.exact("u16", &shift("u16", "shl.b16"), move |[a, b, _]| {
        Some((a as u16).unbounded_shl(count(b)).into())
    });
    cases
        .exact("u64", &shift("u64", "shr.s64"), move |[a, b, _]| Some((a as i64 >> count(b).min(63)) as u64));
    cases.exact("u16", &Cases::asm("u32", "u16", "mul.wide.s16 %0, %1, %2"), |[a, b, _]| {
        Some(((i32::from(a as i16) * i32::from(b as i16)) as u32).into())
    });
    cases.check("integer_instructions");
}
