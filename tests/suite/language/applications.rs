//! Compares realistic kernels with plain Rust: the layers of a language model, and sequence alignment. They
//! are written in the obvious way, with no workarounds.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{assert_panics, cuda};

fn floats<T: Copy + Into<f32>>(xs: &[T]) -> Vec<f32> {
    xs.iter().map(|&x| x.into()).collect()
}

/// Returns `len` random numbers between -1 and 1.
fn signed<T>(len: usize, convert: fn(f32) -> T) -> Vec<T> {
    random_vec::<f32>(len).into_iter().map(|x| convert(2.0 * x - 1.0)).collect()
}

#[track_caller]
fn assert_near(got: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(got.len(), expected.len());
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= tolerance * expected.abs().max(0.1), "{got} for {expected} at {i}");
    }
}

fn softmax(xs: &[f32]) -> Vec<f32> {
    let total: f32 = xs.iter().map(|x| x.exp()).sum();
    xs.iter().map(|x| x.exp() / total).collect()
}

#[kernel]
fn cross_entropy(logits: Mutable<bf16>, targets: Pull<u32>, vocab: usize, scale: f32) -> Push<f32> {
    logits.split_up(vocab).zip(targets).per_block(|(row, target)| {
        let (max, sum) = row.pull().map(|x| (x as f32, 1.0)).reduce((f32::MIN, 0.0), |(m1, s1), (m2, s2)| {
            let m = m1.max(m2);
            (m, s1 * fast::exp(m1 - m) + s2 * fast::exp(m2 - m))
        });
        let loss = max + sum.ln() - row[target as usize] as f32;
        row.update(|i, x| {
            ((fast::exp(x as f32 - max) / sum - if i == target as usize { 1.0 } else { 0.0 }) * scale) as bf16
        });
        loss
    })
}

#[test]
fn cross_entropy_replaces_each_row_by_its_gradient() -> Result<()> {
    let (cuda, vocab, targets) = (cuda(), 301, [7u32, 300, 0]);
    let host = signed(3 * vocab, bf16::from_f32);
    let mut logits = cuda.copy_in(&host)?;
    let losses =
        cuda.capture(64, cross_entropy)?.call((&mut logits, &cuda.copy_in(&targets)?, vocab, 50.0))?;
    let (losses, gradients) = (losses.copy_out()?, floats(&logits.copy_out()?));
    for (n, row) in floats(&host).chunks(vocab).enumerate() {
        let (mut expected, target) = (softmax(row), targets[n] as usize);
        assert_near(&losses[n..=n], &[-expected[target].ln()], 1e-4);
        expected[target] -= 1.0;
        expected.iter_mut().for_each(|x| *x *= 50.0);
        assert_near(&gradients[n * vocab..][..vocab], &expected, 1e-2);
    }
    Ok(())
}

#[kernel]
fn embed(table: Pull<bf16>, tokens: Pull<u32>, width: usize) -> Push<bf16> {
    table.split_up(width).gather(tokens).flatten().push()
}

#[kernel]
fn embed_bwd(dtable: Mutable<bf16>, dy: Pull<bf16>, tokens: Pull<u32>, width: usize) {
    dy.split_up(width).zip(tokens).for_each_block(|(row, token)| {
        row.enumerate().for_each(|(i, g)| {
            dtable.atomic_add(token as usize * width + i, g);
        });
    });
}

#[test]
fn an_embedding_gathers_rows_and_its_gradient_adds_to_them() -> Result<()> {
    let cuda = cuda();
    let (embed, embed_bwd) = (cuda.capture(64, embed)?, cuda.capture(64, embed_bwd)?);
    let host_tokens = [4u32, 0, 4, 2, 4];
    let tokens = cuda.copy_in(&host_tokens)?;
    for width in [7, 64] {
        // Sums of small integers are exact in any order.
        let host: Vec<bf16> = (0..5 * width).map(|i| bf16::from_f32((i % 23) as f32)).collect();
        let table = cuda.copy_in(&host)?;
        let rows = host_tokens.iter().flat_map(|&token| &host[token as usize * width..][..width]);
        assert_eq!(embed.call((&table, &tokens, width))?.copy_out()?, rows.copied().collect::<Vec<_>>());
        let unknown = embed.call((&table, &cuda.copy_in(&[1, 5])?, width));
        assert_panics(unknown.and_then(|rows| rows.copy_out()), "the len is 5 but the index is 5");

        let (mut sums, mut expected) = (cuda.vector::<bf16>(5 * width)?, vec![0.0; 5 * width]);
        embed_bwd.exec((&mut sums, &table, &tokens, width))?;
        for (i, x) in floats(&host).into_iter().enumerate() {
            expected[host_tokens[i / width] as usize * width + i % width] += x;
        }
        assert_eq!(floats(&sums.copy_out()?), expected);
    }
    Ok(())
}

#[kernel]
fn flash<const D: usize>(q: Pull<f16>, k: Pull<f16>, v: Pull<f16>, seq: usize, scale: f32) -> Push<f16> {
    const B: usize = 32;
    q.split_up(B * D).enumerate().per_block(|(block, q)| {
        let (head, q0) = (block / (seq / B), block % (seq / B) * B);
        let q = q.compute().split_up(D);
        let mut m = Pull::repeat(f32::NEG_INFINITY, B).compute();
        let mut l = Pull::repeat(0.0f32, B).compute();
        let mut acc = Pull::repeat(0.0f32, B * D).compute();
        for k0 in (0..q0 + B).step_by(B) {
            let kt = k[(head * seq + k0) * D..][..B * D].compute().split_up(D);
            let vt = v[(head * seq + k0) * D..][..B * D].compute().split_up(D);
            let s = Pull::indices_2d(B, B)
                .map(|(i, j)| {
                    if k0 + j <= q0 + i {
                        q[i].zip_with(kt[j], |a, b| a as f32 * b as f32).sum() * scale
                    } else {
                        f32::NEG_INFINITY
                    }
                })
                .compute()
                .split_up(B);
            let m_new = s.zip_with(m, |row, m| row.fold(m, |a, b| a.max(b))).compute();
            let p = Pull::indices_2d(B, B).map(|(i, j)| fast::exp(s[i][j] - m_new[i])).compute().split_up(B);
            let alpha = m.zip_with(m_new, |a, b| fast::exp(a - b));
            l = Pull::from_fn(B, |i| l[i] * alpha[i] + p[i].sum()).compute();
            acc = Pull::indices_2d(B, D)
                .zip_with(acc, |(i, d), o| {
                    o * alpha[i] + p[i].zip_with(vt.transpose()[d], |p, v| p * v as f32).sum()
                })
                .compute();
            m = m_new;
        }
        Pull::indices_2d(B, D).zip_with(acc, |(i, _), o| (o / l[i]) as f16)
    })
}

#[test]
fn flash_attention_carries_its_accumulators_round_the_loop() -> Result<()> {
    let (cuda, seq, width) = (cuda(), 96, 8);
    let host = [(); 3].map(|()| signed(2 * seq * width, f16::from_f32));
    let [q, k, v] = [cuda.copy_in(&host[0])?, cuda.copy_in(&host[1])?, cuda.copy_in(&host[2])?];
    let got = cuda.capture(128, flash::<8>)?.call((&q, &k, &v, seq, 0.5))?.copy_out()?;
    let [q, k, v] = host.map(|xs| floats(&xs));
    let mut expected = Vec::new();
    for (i, query) in q.chunks(width).enumerate() {
        let seen = i / seq * seq * width..(i + 1) * width;
        let score = |key: &[f32]| 0.5 * key.iter().zip(query).map(|(a, b)| a * b).sum::<f32>();
        let weights = softmax(&k[seen.clone()].chunks(width).map(score).collect::<Vec<_>>());
        let mixed = |d| v[seen.clone()].chunks(width).zip(&weights).map(|(row, w)| row[d] * w).sum::<f32>();
        expected.extend((0..width).map(mixed));
    }
    assert_near(&floats(&got), &expected, 2e-3);
    Capture::new(flash::<64>).source().map(drop)
}

#[kernel]
fn gelu(x: Pull<bf16>) -> Push<bf16> {
    x.map(|x| {
        let x = x as f32;
        (0.5 * x * (1.0 + (x * std::f32::consts::FRAC_1_SQRT_2).erf())) as bf16
    })
    .push()
}

#[test]
fn gelu_weighs_by_the_normal_distribution() -> Result<()> {
    // The normal CDF, computed by integrating the density from 0 with the midpoint rule.
    let below = |x: f64| {
        let heights = (0..200).map(|i| (-(x * (f64::from(i) + 0.5) / 200.0).powi(2) / 2.0).exp());
        0.5 + heights.sum::<f64>() * x / 200.0 / std::f64::consts::TAU.sqrt()
    };
    let (cuda, host) = (cuda(), signed(301, |x| bf16::from_f32(5.0 * x)));
    let got = cuda.capture(64, gelu)?.call((&cuda.copy_in(&host)?,))?.copy_out()?;
    let expected: Vec<f32> = floats(&host).into_iter().map(|x| x * below(x.into()) as f32).collect();
    assert_near(&floats(&got), &expected, 5e-3);
    Ok(())
}

#[kernel]
fn layernorm_fwd<T: Float>(x: Pull<T>, w: Pull<T>, b: Pull<T>, eps: f32) -> (Push<T>, Push<f32>, Push<f32>) {
    let n = w.len();
    x.split_up(n).per_block(|row| {
        let row = row.map(|v| v as f32);
        let mean = row.sum() / n as f32;
        let var = row.map(|v| (v - mean) * (v - mean)).sum() / n as f32;
        let rstd = fast::rsqrt(var + eps);
        let y = row.zip(w.zip(b)).map(|(v, (g, b))| ((v - mean) * rstd * g as f32 + b as f32) as T);
        (y, mean, rstd)
    })
}

#[test]
fn layernorm_gives_three_outputs() -> Result<()> {
    let (cuda, n) = (cuda(), 200);
    let host = [3 * n, n, n].map(|len| signed(len, bf16::from_f32));
    let [x, w, b] = [cuda.copy_in(&host[0])?, cuda.copy_in(&host[1])?, cuda.copy_in(&host[2])?];
    let (y, means, rstds) = cuda.capture(64, layernorm_fwd::<bf16>)?.call((&x, &w, &b, 1e-5))?;
    let (y, means, rstds) = (floats(&y.copy_out()?), means.copy_out()?, rstds.copy_out()?);
    let [x, w, b] = host.map(|xs| floats(&xs));
    for (r, row) in x.chunks(n).enumerate() {
        let mean = row.iter().sum::<f32>() / n as f32;
        let rstd = (row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / n as f32 + 1e-5).sqrt().recip();
        assert_near(&[means[r], rstds[r]], &[mean, rstd], 1e-4);
        let expected: Vec<f32> = (0..n).map(|i| (row[i] - mean) * rstd * w[i] + b[i]).collect();
        assert_near(&y[r * n..][..n], &expected, 1e-2);
    }
    Ok(())
}

#[kernel]
fn rmsnorm_bwd<T: Float>(dw: Mutable<f32>, dy: Pull<T>, x: Pull<T>, w: Pull<T>, eps: f32) -> Push<T> {
    let n = w.len();
    x.split_up(n).zip(dy.split_up(n)).per_block(|(x, dy)| {
        let x = x.map(|v| v as f32);
        let wdy = w.zip_with(dy, |w, d| w as f32 * d as f32);
        let (ss, dot) = x.zip_with(wdy, |x, g| (x * x, x * g)).sum();
        let r = fast::rsqrt(ss / n as f32 + eps);
        x.zip(dy).enumerate().for_each(|(i, (x, d))| {
            dw.atomic_add(i, x * r * d as f32);
        });
        x.zip_with(wdy, |x, g| ((g - x * r * r * dot / n as f32) * r) as T)
    })
}

#[test]
fn the_gradient_of_rmsnorm_sums_pairs() -> Result<()> {
    let (cuda, n) = (cuda(), 200);
    let host = [3 * n, 3 * n, n].map(|len| signed(len, bf16::from_f32));
    let [dy, x, w] = [cuda.copy_in(&host[0])?, cuda.copy_in(&host[1])?, cuda.copy_in(&host[2])?];
    let mut dw = cuda.vector(n)?;
    let dx = cuda.capture(64, rmsnorm_bwd::<bf16>)?.call((&mut dw, &dy, &x, &w, 1e-5))?.copy_out()?;
    let ([dy, x, w], mut expected_dx, mut expected_dw) =
        (host.map(|xs| floats(&xs)), Vec::new(), vec![0.0; n]);
    for (x, dy) in x.chunks(n).zip(dy.chunks(n)) {
        let r = (x.iter().map(|x| x * x).sum::<f32>() / n as f32 + 1e-5).sqrt().recip();
        let dot: f32 = (0..n).map(|i| x[i] * w[i] * dy[i]).sum();
        expected_dx.extend((0..n).map(|i| (w[i] * dy[i] - x[i] * r * r * dot / n as f32) * r));
        (0..n).for_each(|i| expected_dw[i] += x[i] * r * dy[i]);
    }
    assert_near(&floats(&dx), &expected_dx, 1e-2);
    assert_near(&dw.copy_out()?, &expected_dw, 1e-3);
    Ok(())
}

#[kernel]
fn route<const E: usize, const K: usize>(
    counts: Mutable<u32>,
    logits: Pull<f32>,
) -> (Push<u32>, Push<f32>, Push<u32>) {
    let picks = logits.split_up(E).per_warp(|row| {
        let top = row.enumerate().sort_by_key(|(_, x)| -x).take(K);
        let total = top.map(|(_, x)| (x - top[0].1).exp()).sum();
        top.map(|(e, x)| (e as u32, (x - top[0].1).exp() / total, counts.atomic_add(e, 1)))
    });
    picks.unzip()
}

#[test]
fn routing_takes_one_ticket_for_each_pick() -> Result<()> {
    let (cuda, host) = (cuda(), signed(40 * 64, |x| x));
    let mut counts = cuda.vector(64)?;
    let (experts, weights, tickets) =
        cuda.capture(64, route::<64, 2>)?.call((&mut counts, &cuda.copy_in(&host)?))?;
    let (mut expected_experts, mut expected_weights) = (Vec::<u32>::new(), Vec::new());
    for row in host.chunks(64) {
        let mut order: Vec<u32> = (0..64).collect();
        order.sort_by(|&a, &b| row[b as usize].total_cmp(&row[a as usize]));
        expected_experts.extend(&order[..2]);
        expected_weights.extend(softmax(&[row[order[0] as usize], row[order[1] as usize]]));
    }
    let (experts, tickets) = (experts.copy_out()?, tickets.copy_out()?);
    assert_eq!(experts, expected_experts);
    assert_near(&weights.copy_out()?, &expected_weights, 1e-5);
    for (expert, count) in (0..).zip(counts.copy_out()?) {
        let mut own: Vec<u32> =
            experts.iter().zip(&tickets).filter(|it| *it.0 == expert).map(|it| *it.1).collect();
        own.sort();
        assert_eq!(own, (0..count).collect::<Vec<_>>());
    }
    Ok(())
}

const Q: usize = 128;
const R: usize = 150;
const SCORE: [[i32; 4]; 4] = [[2, -1, -1, -1], [-1, 2, -1, -1], [-1, -1, 2, -1], [-1, -1, -1, 2]];

#[kernel]
fn align(query: Pull<u8>, reads: Pull<u8>) -> Push<i32> {
    reads.split_up(R).per_block(|read| {
        let mut older = Mutable::filled(Q + 1, 0i32);
        let mut old = Mutable::filled(Q + 1, 0i32);
        let mut new = Mutable::filled(Q + 1, 0i32);
        let mut best = 0;
        for d in 2..=Q + R {
            new.update(|i, _| {
                if i == 0 || d <= i || d - i > R {
                    return 0;
                }
                let s = SCORE[query[i - 1] as usize][read[d - i - 1] as usize];
                (older[i - 1] + s).max(old[i - 1] - 2).max(old[i] - 2).max(0)
            });
            best = best.max(new.pull().reduce(0, i32::max));
            (older, old, new) = (old, new, older);
        }
        best
    })
}

#[test]
fn smith_waterman_rotates_three_diagonals() -> Result<()> {
    let dna = |n| random_vec::<u8>(n).iter().map(|b| b % 4).collect::<Vec<u8>>();
    let (cuda, query, reads) = (cuda(), dna(Q), dna(R * 2));
    let got = cuda.capture(160, align)?.call((&cuda.copy_in(&query)?, &cuda.copy_in(&reads)?))?.copy_out()?;
    let best = |read: &[u8]| {
        let mut h = vec![[0; R + 1]; Q + 1];
        for (i, j) in (1..=Q).flat_map(|i| (1..=R).map(move |j| (i, j))) {
            let matched = h[i - 1][j - 1] + SCORE[query[i - 1] as usize][read[j - 1] as usize];
            h[i][j] = matched.max(h[i - 1][j] - 2).max(h[i][j - 1] - 2).max(0);
        }
        h.into_iter().flatten().max().unwrap()
    };
    assert_eq!(got, reads.chunks(R).map(best).collect::<Vec<_>>());
    Ok(())
}
