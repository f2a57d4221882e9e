//! NVIDIA's math library, as an independent test of the simulator's arithmetic.

use super::Cases;
use super::floats::single;

type Reference = fn(f64, f64) -> f64;

/// Each function, with CUDA's documented error in ulps for `float` and `double`.
const FUNCTIONS: &[(&str, Reference, [u64; 2])] = &[
    ("exp$(a)", |a, _| a.exp(), [2, 1]),
    ("exp2$(a)", |a, _| a.exp2(), [2, 1]),
    ("exp10$(a)", |a, _| 10f64.powf(a), [2, 1]),
    ("expm1$(a)", |a, _| a.exp_m1(), [1, 1]),
    ("log$(a)", |a, _| a.ln(), [1, 1]),
    ("log2$(a)", |a, _| a.log2(), [1, 1]),
    ("log10$(a)", |a, _| a.log10(), [2, 1]),
    ("log1p$(a)", |a, _| a.ln_1p(), [1, 1]),
    ("sin$(a)", |a, _| a.sin(), [2, 2]),
    ("cos$(a)", |a, _| a.cos(), [2, 2]),
    ("tan$(a)", |a, _| a.tan(), [4, 2]),
    ("asin$(a)", |a, _| a.asin(), [2, 2]),
    ("acos$(a)", |a, _| a.acos(), [2, 2]),
    ("atan$(a)", |a, _| a.atan(), [2, 2]),
    ("atan2$(a, b)", f64::atan2, [3, 2]),
    ("sinh$(a)", |a, _| a.sinh(), [3, 2]),
    ("cosh$(a)", |a, _| a.cosh(), [2, 1]),
    ("tanh$(a)", |a, _| a.tanh(), [2, 1]),
    ("asinh$(a)", |a, _| libm::asinh(a), [3, 3]),
    ("acosh$(a)", |a, _| if a < 1.0 { f64::NAN } else { libm::acosh(a) }, [4, 3]),
    ("atanh$(a)", |a, _| libm::atanh(a), [3, 2]),
    ("pow$(a, b)", f64::powf, [4, 2]),
    ("cbrt$(a)", |a, _| libm::cbrt(a), [1, 1]),
    ("rcbrt$(a)", |a, _| libm::cbrt(a).recip(), [1, 1]),
    ("rsqrt$(a)", |a, _| a.sqrt().recip(), [2, 1]),
    ("hypot$(a, b)", f64::hypot, [3, 2]),
    ("erf$(a)", |a, _| libm::erf(a), [2, 2]),
    ("erfc$(a)", |a, _| libm::erfc(a), [4, 5]),
    ("tgamma$(fmin$(fabs$(a), (decltype(a))30))", |a, _| libm::tgamma(a.abs().min(30.0)), [5, 10]),
    ("lgamma$(fmax$(a, (decltype(a))3))", |a, _| libm::lgamma(a.max(3.0)), [6, 4]),
    ("remainder$(a, b)", libm::remainder, [0, 0]),
    ("nextafter$(a, a)", |a, _| a, [0, 0]),
    ("fdim$(a, b)", libm::fdim, [0, 0]),
    ("ldexp$(a, -130)", |a, _| libm::ldexp(a, -130), [0, 0]),
];

/// Floats in order, as integers.
fn rank(bits: u64, width: u32) -> i128 {
    let size = i128::from(bits & ((1 << (width - 1)) - 1));
    if bits >> (width - 1) == 1 { -size } else { size }
}

#[test]
fn the_math_library_stays_within_its_documented_bounds() {
    let mut cases = Cases::default();
    for &(call, f, [narrow, wide]) in FUNCTIONS {
        cases.expect_report("f32", &format!("return {};", call.replace('$', "f")), move |[a, b, _], got| {
            let expected = f(single(a).into(), single(b).into()) as f32;
            let error = rank(got, 32).abs_diff(rank(expected.to_bits().into(), 32));
            // A signalling NaN is quieted on its way to the reference.
            let signalling = [a, b].iter().any(|&x| single(x).is_nan() && x & 1 << 22 == 0);
            signalling || if expected.is_nan() { single(got).is_nan() } else { error <= narrow.into() }
        });
        // The reference is a `double` too, with an error of its own.
        cases.expect_report("f64", &format!("return {};", call.replace('$', "")), move |[a, b, _], got| {
            let expected = f(f64::from_bits(a), f64::from_bits(b));
            let error = rank(got, 64).abs_diff(rank(expected.to_bits(), 64));
            if expected.is_nan() {
                f64::from_bits(got).is_nan()
            } else {
                error <= (wide + wide.min(2)).into()
            }
        });
    }
    cases.check("math");
}

/// Functions that Rust lacks, each composed with its inverse or put in an identity that comes to `a`.
#[test]
fn the_rest_of_the_math_library_satisfies_identities() {
    let mut cases = Cases::default();
    for identity in [
        "erf$(erfinv$(x))",
        "erfc$(erfcinv$(x))",
        "normcdf$(normcdfinv$(x))",
        "x * erfcx$(x) / (exp$(x * x) * erfc$(x))",
        "asin$(sinpi$(x / 2)) / acos$(cospi$(x * 0 + 0.5f))",
        "x * x * (j1$(x) * y0$(x) - j0$(x) * y1$(x)) * acos$(x * 0)",
        "x * x * (jn$(3, x) * yn$(2, x) - jn$(2, x) * yn$(3, x)) * acos$(x * 0)",
        "x * (cyl_bessel_i0$(x + 1e-2f) - cyl_bessel_i0$(x - 1e-2f)) * 50 / cyl_bessel_i1$(x)",
        "x * norm3d$(x, 2, 3) * rnorm4d$(x, 2, 3, 0) * hypot$(x, x / x) * rhypot$(x, 1)",
        "[=] { int e; auto m = frexp$(x, &e); return scalbn$(m, ilogb$(x) + 1) + (logb$(x) + 1 - e); }()",
        "[=] { auto s = x, c = x; sincos$(x, &s, &c); return atan2$(s, c); }()",
        "[=] { auto whole = x; int q; return modf$(x + 3, &whole) + remquo$(whole, x / x, &q) + (q - llround$(whole)); }()",
        "__logf(__expf(x)) * __fdividef(__tanf(x) * __cosf(x), __sinf(x)) * __powf(__saturatef(x + 1), x)",
    ] {
        for (ty, suffix) in [("f32", "f"), ("f64", "")] {
            let body = format!(
                "{ty} x = 0.25f + (bits(a) & 255) / 512.0f; return (f32)({});",
                identity.replace('$', suffix)
            );
            cases.expect_report(ty, &body, |[a, ..], got| {
                (single(got) - (0.25 + (a & 255) as f32 / 512.0)).abs() < 2e-4
            });
        }
    }
    cases.check("identities");
}
